#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

#include "core/file.h"
#include "storage/cache/shelf.h"

namespace headrace {

// A process's turn at a cache folder. It locks the folder's tally file, which holds the bytes on
// each shelf, so that adding an entry need not list any folder. It stores the counts when it ends.
class Tally {
 public:
  // `while_waiting` is called while another process has its turn, and ends the wait by throwing.
  // That process may have been suspended, so no wait can be without end.
  Tally(const std::filesystem::path& folder, const std::function<void()>& while_waiting);
  Tally(const Tally&) = delete;
  Tally& operator=(const Tally&) = delete;
  ~Tally();

  // False if the file was new or damaged, until `set` is called.
  bool is_known() const { return is_known_; }
  std::int64_t of(Shelf shelf) const { return bytes_[index_of(shelf)]; }
  std::int64_t total() const;

  void set(const ByShelf<std::int64_t>& bytes);
  void add(Shelf shelf, std::int64_t bytes) { bytes_[index_of(shelf)] += bytes; }
  // Deletes the file, if it is there.
  void remove(Shelf shelf, const std::filesystem::path& path);

 private:
  FileDescriptor file_;
  ByShelf<std::int64_t> bytes_{};
  bool is_known_ = false;
};

}  // namespace headrace

#pragma once

#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "core/system/cancellation.h"
#include "storage/cache/disk_cache.h"
#include "storage/file.h"

namespace headrace {

// The cache cannot hold a file that a job needs. `what()` says how much room it has.
class CacheFull : public MachineError {
 public:
  CacheFull(std::string_view shortage, std::int64_t needed_bytes)
      : MachineError(shortage), needed_bytes_(needed_bytes) {}

  // For this one file.
  std::int64_t needed_bytes() const { return needed_bytes_; }

 private:
  std::int64_t needed_bytes_;
};

// A large file that is made from another and kept in the cache, such as the unpacked copy of a
// compressed shard. No job evicts it while the DiskCache that opened it lives. Every read is still
// checked, and a copy that is damaged, cut short or deleted is made again.
class HeldFile final : public File {
 public:
  using Write = std::function<void(std::string_view piece)>;

  struct Origin {
    std::string name{};  // For messages.
    // An absolute path or a URL. Once such a path is gone, a later job removes the copy.
    std::string location{};
    std::string version{};  // A copy of another version is not used, and is removed.
    bool may_reuse = true;  // False if `version` does not change with the contents.
    // Gives all of the file's bytes, in order.
    std::function<void(const Write&)> make{};
    Cancellation cancellation{};
  };

  // From now on no job evicts the copy, if there is one. Hold all files of a set before filling
  // any, or the first could evict the copies of the last.
  HeldFile(DiskCache& cache, Origin origin);

  // Makes the copy unless it is there. Of several processes that do so at once, one makes it and
  // the others wait. Call it before the rest. Throws CacheFull or MachineError, and what `make`
  // throws.
  void fill();

  std::int64_t size_bytes() const override { return size_bytes_; }
  // Throws MachineError if no sound copy can be had.
  void read(std::span<const FileRange> ranges) const override;

 private:
  // Unless `is_sound` says that another thread or process has just made it.
  void make(const std::function<bool()>& is_sound) const;
  // Removes what else lies in its folder, and the copy itself, which is of no use.
  void clear_folder(bool is_exclusive) const;
  // Removes the folders that are empty, or whose origins are gone.
  void sweep_orphans() const;
  std::optional<std::int64_t> find_size() const;
  // False if the copy is not sound there.
  bool try_reading(std::span<const FileRange> ranges) const;

  DiskCache* cache_;
  Origin origin_;
  std::filesystem::path path_;
  std::uint64_t salt_;
  std::filesystem::file_time_type held_since_ = std::filesystem::file_time_type::clock::now();
  std::int64_t size_bytes_ = 0;
  mutable std::mutex repair_mutex_;
};

}  // namespace headrace

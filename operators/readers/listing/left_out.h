#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

namespace headrace {

// Collects the files and folders that a listing leaves out, so that a dataset never shrinks
// unnoticed. Readers add every such entry here, and `report` gives one warning for each reason.
// Thread-safe.
class LeftOut {
 public:
  // `reason` ends the sentence "leaving out 3 ...", as "file(s) that are hidden" does.
  void add(const std::string& reason, const std::string& name);
  // Counts an entry that needs no warning: one that the user's own arguments leave out, or clutter.
  void add_expected();
  // For an entry that `is_hidden`, or that lies in such a folder.
  void add_hidden(const std::string& path);

  // An index holds what its shard left out, so that every job can tell.
  std::string serialize() const;
  void add_serialized(std::string_view bytes);

  // Logs the warnings. Returns the number of entries that were left out, with or without a warning.
  std::int64_t report(const std::string& place) const;

 private:
  void add_several(const std::string& reason, const std::string& example, std::int64_t count);

  struct Kind {
    std::int64_t count = 0;
    std::string example{};  // The first in byte order, so that every run says the same.
  };

  mutable std::mutex mutex_;
  // Indexed by the reason, and then by the extension.
  std::map<std::string, std::map<std::string, Kind>> reasons_;
  std::int64_t count_ = 0;
};

// True if a part of `path` is something that systems and tools leave behind, such as `.DS_Store`.
bool is_clutter(std::string_view path);

// Returns the extension in lower case, with its dot, or an empty string if the name has none.
std::string extension_of(std::string_view path);

}  // namespace headrace

#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

namespace headrace {

// What a listing passes over. Nothing is left out of a dataset without a word, so readers report
// every such entry here, and it gives one warning for each reason. Thread-safe.
class LeftOut {
 public:
  // `reason` ends the sentence "leaving out 3 ...", as "file(s) that are hidden" does.
  void add(const std::string& reason, const std::string& name);
  // For what the user's own arguments leave out, and for clutter. It is only counted.
  void add_expected();
  // For an entry that `is_hidden`, or that lies in such a folder.
  void add_hidden(const std::string& path);

  // Gives the warnings, and returns the number of all entries.
  std::int64_t report(const std::string& place) const;

 private:
  struct Kind {
    std::int64_t count = 0;
    std::string example{};  // The first in byte order, so that every run says the same.
  };

  mutable std::mutex mutex_;
  std::map<std::string, std::map<std::string, Kind>> reasons_;  // Then by extension.
  std::int64_t count_ = 0;
};

// True if a part of `path` is something that systems and tools leave behind, such as `.DS_Store`.
bool is_clutter(std::string_view path);

// In lower case, with its dot. Empty if the name has none.
std::string extension_of(std::string_view path);

}  // namespace headrace

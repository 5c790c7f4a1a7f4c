#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

// Paths and labels in two allocations: the text of the paths, and 16 bytes per file.
struct FileTable {
  struct Entry {
    std::uint64_t offset;
    std::uint32_t length;
    std::int32_t label;
  };

  // A part of a video, in seconds.
  struct Times {
    double start = 0;
    double end = 0;
  };

  std::string text{};
  std::vector<Entry> entries{};
  std::vector<Times> times{};  // Of each entry, if it comes from a list that may have them.
  std::vector<std::string> class_names{};
  std::int64_t ignored_entries = 0;

  std::string_view path(const Entry& entry) const {
    return {text.data() + entry.offset, entry.length};
  }

  void add(std::string_view path, std::int32_t label) {
    entries.push_back({text.size(), static_cast<std::uint32_t>(path.size()), label});
    text += path;
  }
};

}  // namespace headrace

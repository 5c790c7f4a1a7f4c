#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "core/file.h"

namespace headrace {

// Which files and URLs a job may touch. Paths are judged after `..` and symbolic links are
// resolved. A refusal is an Error but no FileError: it must stop the job, since skipping the sample
// would make the stream depend on the node.
class FileAccess {
 public:
  // Allows everything.
  FileAccess() = default;
  // A read root is a folder or the start of URLs.
  FileAccess(const std::vector<std::filesystem::path>& read_roots,
             const std::optional<std::filesystem::path>& write_root);

  bool is_restricted() const { return !read_roots_.empty() || !url_roots_.empty(); }

  // If restricted, a relative path starts at the first read root that is a folder.
  std::filesystem::path locate(const std::filesystem::path& path) const;
  void check_read(const std::filesystem::path& path) const;
  InputFile open(const std::string& path, std::int64_t limit_bytes) const;
  void check_url(std::string_view url) const;

  // Creates the folder. If restricted, a relative path starts at the write root.
  std::filesystem::path output_folder(const std::filesystem::path& path) const;

 private:
  int open_within_roots(const std::filesystem::path& path) const;
  bool may_read(const std::filesystem::path& real) const;

  std::vector<std::filesystem::path> read_roots_;
  std::vector<std::string> url_roots_;  // Each ends in a slash.
  std::optional<std::filesystem::path> write_root_;
};

}  // namespace headrace

#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

// True for s3://, http:// and https://.
bool is_url(std::string_view location);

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
  // Returns a descriptor for the caller to close, or -1 with `errno` set.
  int open_for_reading(const std::filesystem::path& path) const;
  void check_url(std::string_view url) const;

  // Creates the folder. If restricted, a relative path starts at the write root.
  std::filesystem::path output_folder(const std::filesystem::path& path) const;

 private:
  bool may_read(const std::filesystem::path& real) const;

  std::vector<std::filesystem::path> read_roots_;
  std::vector<std::string> url_roots_;  // Each ends in a slash.
  std::optional<std::filesystem::path> write_root_;
};

}  // namespace headrace

#include "storage/file_access.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "core/file.h"
#include "core/system/text.h"
#include "storage/location.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

fs::path real_root(const fs::path& root) {
  std::error_code error;
  if (!fs::is_directory(root, error)) throw FileError(root, "is not a folder");
  return fs::canonical(root);
}

bool is_under(const fs::path& real, const fs::path& root) {
  return std::mismatch(root.begin(), root.end(), real.begin(), real.end()).first == root.end();
}

[[noreturn]] void refuse(const std::string& location) {
  throw Error(location + ": lies outside the node's --data-root");
}

// A server may resolve any of these to a place above the one that the URL starts with.
bool may_climb(std::string_view url) {
  const std::string path = lowercase(without_query(url));
  const std::array signs = {"/..", "/.%2e", "/%2e", "%2f", "%5c", "\\", "%252"};
  return std::ranges::any_of(
      signs, [&](const char* sign) { return path.find(sign) != std::string::npos; });
}

}  // namespace

FileAccess::FileAccess(const std::vector<fs::path>& read_roots,
                       const std::optional<fs::path>& write_root) {
  for (const fs::path& root : read_roots) {
    const std::string& text = root.native();
    if (!is_url(text)) {
      read_roots_.push_back(real_root(root));
    } else if (text.ends_with("://")) {
      throw FileError(root, "names no host or bucket");
    } else if (text.find('@') != std::string::npos && is_on_hub(text)) {
      throw FileError(root, "names a revision, but a root holds for all of them");
    } else {
      url_roots_.push_back(text.ends_with('/') ? text : text + "/");
    }
  }
  if (read_roots.empty()) read_roots_.push_back(real_root("."));
  if (write_root) write_root_ = real_root(*write_root);
}

fs::path FileAccess::locate(const fs::path& path) const {
  return read_roots_.empty() ? path : read_roots_.front() / path;
}

bool FileAccess::may_read(const fs::path& real) const {
  return std::ranges::any_of(read_roots_,
                             [&](const fs::path& root) { return is_under(real, root); });
}

void FileAccess::check_read(const fs::path& path) const {
  if (!is_restricted()) return;
  if (path.native().size() >= PATH_MAX) throw FileError(path, "cannot open: File name too long");
  // A path that is missing or cannot be followed is judged by its part that can.
  std::error_code error;
  fs::path reachable = fs::absolute(path);
  fs::path real = fs::canonical(reachable, error);
  while (error && reachable.has_relative_path()) {
    reachable = reachable.parent_path();
    real = fs::canonical(reachable, error);
  }
  if (!may_read(real)) refuse(path);
}

InputFile FileAccess::open(const std::string& path, std::int64_t limit_bytes) const {
  return {is_restricted() ? open_within_roots(path) : open_for_reading(path), path, limit_bytes};
}

int FileAccess::open_within_roots(const fs::path& path) const {
  constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;
  // A path without `..` or links is its own real path, which spares a lookup per component.
  if (may_read(path) && std::find(path.begin(), path.end(), "..") == path.end()) {
    const open_how how{.flags = kFlags, .mode = 0, .resolve = RESOLVE_NO_SYMLINKS};
    const long descriptor = syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof(how));
    if (descriptor >= 0) return descriptor;
  }
  check_read(path);
  const int descriptor = open_for_reading(path);
  // Again, since a link can change between the check and the opening.
  std::error_code leaves_it_empty;
  if (may_read(fs::read_symlink("/proc/self/fd/" + std::to_string(descriptor), leaves_it_empty)))
    return descriptor;
  close(descriptor);
  refuse(path);
}

void FileAccess::check_url(std::string_view url) const {
  if (!is_restricted()) return;
  // A root on the Hub holds for every revision of its dataset.
  const std::string plain =
      is_on_hub(url) ? HubLocation::parse(url).to_string("") : std::string(url);
  const std::string closed = std::string(without_query(plain)) + "/";
  const auto holds = [&](const std::string& root) { return closed.starts_with(root); };
  if (may_climb(plain) || std::ranges::none_of(url_roots_, holds)) refuse(std::string(url));
}

fs::path FileAccess::output_folder(const fs::path& path) const {
  if (is_url(path.native())) throw FileError(path, "cannot be written: writers need a folder");
  if (is_restricted() && !write_root_)
    throw FileError(path, "cannot be written: the node has no --output-root");
  const auto check = [&](const fs::path& real) {
    if (write_root_ && !is_under(real, *write_root_))
      throw FileError(path, "lies outside the node's --output-root");
    return real;
  };
  try {
    // Twice, since `..` after a folder that does not exist can uncover a link.
    const fs::path folder = check(
        fs::weakly_canonical(fs::weakly_canonical(fs::absolute(write_root_.value_or("") / path))));
    fs::create_directories(folder);
    return check(fs::canonical(folder));
  } catch (const fs::filesystem_error& error) {
    throw FileError(path, "cannot create the folder: " + error.code().message());
  }
}

}  // namespace headrace

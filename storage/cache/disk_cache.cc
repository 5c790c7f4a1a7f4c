#include "storage/disk_cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "core/file.h"
#include "core/hash.h"
#include "core/limits.h"
#include "core/system/environment.h"
#include "core/system/log.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

// Holds the bytes in use, and its lock guards them across processes.
constexpr const char* kTallyName = "tally";

std::int64_t on_disk(std::uintmax_t bytes) {
  constexpr std::int64_t kBlockBytes = 4096;
  return (static_cast<std::int64_t>(bytes) + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
}

// Returns the room that it frees.
std::int64_t remove_entry(const fs::path& path) {
  std::error_code gone;
  const std::uintmax_t bytes = fs::file_size(path, gone);
  return !gone && fs::remove(path, gone) ? on_disk(bytes) : 0;
}

}  // namespace

fs::path cache_folder() {
  if (std::string own = environment_text("HEADRACE_CACHE_DIR"); !own.empty()) return own;
  if (const std::string all = environment_text("XDG_CACHE_HOME"); !all.empty())
    return fs::path(all) / "headrace";
  const std::string home = environment_text("HOME");
  if (home.empty()) throw Error("there is no cache folder; set HEADRACE_CACHE_DIR");
  return fs::path(home) / ".cache" / "headrace";
}

std::string cache_name(std::string_view key) { return Hasher().add_text(key).hex(); }

DiskCache::DiskCache(fs::path folder, std::int64_t limit_bytes)
    : folder_(std::move(folder)),
      limit_bytes_(limit_bytes),
      // File times come from a coarser clock, which lags.
      opened_(fs::file_time_type::clock::now() - std::chrono::milliseconds(20)) {}

fs::path DiskCache::path_of(std::string_view key) const {
  const std::string name = cache_name(key);
  return folder_ / name.substr(0, 2) / name;
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  const fs::path path = path_of(key);
  std::error_code read_only;
  fs::last_write_time(path, fs::file_time_type::clock::now(), read_only);
  try {
    return read_file(path, limits::kTensorBytes);
  } catch (const Error&) {
    return std::nullopt;  // Even if the disk is at fault, since the bytes can be made again.
  }
}

bool DiskCache::store(std::string_view key, std::string_view bytes) {
  const fs::path path = path_of(key);
  try {
    if (!reserve(path, std::ssize(bytes))) return false;
    const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (file.number() < 0 && errno == ENOENT) return false;  // Another process has evicted it.
    if (write(file.number(), bytes.data(), bytes.size()) != std::ssize(bytes))
      throw FileError(path, "cannot be written");
    return true;
  } catch (const std::exception& error) {
    const std::scoped_lock lock(mutex_);
    if (!std::exchange(has_failed_, true))
      log_warning(fmt::format("going on without adding to the cache: {}", error.what()));
    return false;
  }
}

bool DiskCache::reserve(const fs::path& path, std::int64_t size) {
  const std::int64_t bytes = on_disk(size);
  const std::scoped_lock lock(mutex_);
  if (has_failed_ || bytes > limit_bytes_) return false;
  fs::create_directories(folder_);
  const FileDescriptor tally(
      open((folder_ / kTallyName).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (tally.number() < 0 || TEMP_FAILURE_RETRY(flock(tally.number(), LOCK_EX)) != 0)
    throw FileError(folder_ / kTallyName, "cannot be locked");
  std::int64_t used = 0;
  if (pread(tally.number(), &used, sizeof(used), 0) != sizeof(used) || used < 0) used = survey();
  used -= remove_entry(path);
  // A process that died after reserving, or a user who cleaned up, leaves the tally too high.
  if (used > limit_bytes_ - bytes && !unused_) used = survey();
  while (used > limit_bytes_ - bytes && !unused_->empty()) {
    const Entry entry = std::move(unused_->back());
    unused_->pop_back();
    std::error_code gone;
    if (fs::last_write_time(entry.path, gone) < opened_) used -= remove_entry(entry.path);
  }
  const bool fits = used <= limit_bytes_ - bytes;
  if (fits) {
    used += bytes;
    // At its full size from now on, so that a survey counts it while it is being written.
    fs::create_directories(path.parent_path());
    write_file(path, "");
    fs::resize_file(path, size);
  }
  if (pwrite(tally.number(), &used, sizeof(used), 0) != sizeof(used))
    throw FileError(folder_ / kTallyName, "cannot be written");
  return fits;
}

std::int64_t DiskCache::survey() {
  std::int64_t used = 0;
  unused_.emplace();
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder_)) {
    if (!entry.is_regular_file() || entry.path().filename() == kTallyName) continue;
    used += on_disk(entry.file_size());
    if (entry.last_write_time() < opened_) unused_->push_back({entry.last_write_time(), entry});
  }
  std::ranges::sort(*unused_, std::greater(), &Entry::used);
  return used;
}

}  // namespace headrace

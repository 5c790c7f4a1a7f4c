#include "storage/cache/disk_cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "core/file.h"
#include "core/hash.h"
#include "core/limits.h"
#include "core/system/log.h"

namespace headrace {

namespace fs = std::filesystem;

std::string cache_name(std::string_view key) { return Hasher().add_text(key).hex(); }

DiskCache::DiskCache(const CacheOptions& options)
    : options_(options.with_defaults()), room_(options_) {}

bool DiskCache::keeps(Shelf shelf) const {
  if (shelf == Shelf::fetched_bytes) return options_.fetched_bytes > 0;
  return shelf != Shelf::crop_indexes || options_.crop_index_bytes > 0;
}

fs::path DiskCache::path_of(Shelf shelf, const std::string& name) const {
  if (options_.folder.empty())
    throw MachineError("there is no cache folder; give --cache-dir or HEADRACE_CACHE_DIR");
  const fs::path folder = options_.folder / kShelfFolders[index_of(shelf)];
  // These have an entry per sample, which would be too many for one folder.
  const bool is_crowded = shelf == Shelf::fetched_bytes || shelf == Shelf::crop_indexes;
  return is_crowded ? folder / name.substr(0, 2) / name : folder / name;
}

bool DiskCache::note_use(Shelf shelf, const std::string& name) const {
  // It also fails in a read-only cache, which does not matter.
  return !options_.folder.empty() &&
         (utimensat(AT_FDCWD, path_of(shelf, name).c_str(), nullptr, 0) == 0 || errno != ENOENT);
}

std::string DiskCache::read_part(Shelf shelf, const std::string& name, std::int64_t offset,
                                 std::int64_t size) const {
  std::string bytes(size, '\0');
  try {
    if (options_.folder.empty()) return "";
    InputFile(path_of(shelf, name), INT64_MAX)
        .read(offset, std::as_writable_bytes(std::span(bytes)));
  } catch (const FileError&) {
    return "";
  }
  return bytes;
}

// A claim is a lock on one byte of a file that all claims share, so none leaves a file behind.
std::shared_ptr<void> DiskCache::claim(const std::string& name, bool waits,
                                       const Cancellation& cancellation) const {
  std::error_code goes_without;
  const bool has_folder = !options_.folder.empty();
  if (has_folder) fs::create_directories(options_.folder, goes_without);
  const auto file = std::make_shared<FileDescriptor>(
      has_folder ? open((options_.folder / "claims").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)
                 : -1);
  const auto set = [file, start = static_cast<off_t>(hash64(name) >> 2)](short type) {
    struct flock range {};
    range.l_type = type;
    range.l_start = start;
    range.l_len = 1;
    return fcntl(file->number(), F_OFD_SETLK, &range) == 0;
  };
  while (!set(F_WRLCK) && errno == EAGAIN) {
    if (!waits) return nullptr;
    cancellation.check();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  // Closing would not end it if a forked child shares the descriptor.
  return {file.get(), [set](void* /*file*/) { set(F_UNLCK); }};
}

std::string DiskCache::read(Shelf shelf, const std::string& name) const {
  try {
    note_use(shelf, name);
    return read_file(path_of(shelf, name), limits::kTensorBytes);
  } catch (const Error&) {
    return "";  // Even if the disk is at fault, since the bytes can be made again.
  }
}

bool DiskCache::write(Shelf shelf, const std::string& name, std::string_view bytes) {
  if (has_failed_) return false;
  try {
    const fs::path path = path_of(shelf, name);
    if (!room_.create_entry(shelf, path, std::ssize(bytes))) return false;
    const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (file.number() < 0 && errno == ENOENT) return false;  // Another process has evicted it.
    for (ssize_t count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
      count = TEMP_FAILURE_RETRY(::write(file.number(), bytes.data(), bytes.size()));
      if (count <= 0) throw FileError(path, "cannot be written");
    }
    return true;
  } catch (const std::exception& error) {
    if (!has_failed_.exchange(true)) {
      log_warning(fmt::format(
          "going on without adding to the cache, so indexes are built again at every start: {}",
          error.what()));
    }
    return false;
  }
}

}  // namespace headrace

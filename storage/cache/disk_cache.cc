#include "storage/cache/disk_cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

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

void DiskCache::note_use(Shelf shelf, const std::string& name) const {
  // It fails for an entry that is missing, and in a read-only cache. Neither matters.
  if (!options_.folder.empty()) utimensat(AT_FDCWD, path_of(shelf, name).c_str(), nullptr, 0);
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
    if (::write(file.number(), bytes.data(), bytes.size()) != std::ssize(bytes))
      throw FileError(path, "cannot be written");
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

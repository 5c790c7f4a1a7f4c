#include "storage/cache_options.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>

#include "core/system/environment.h"
#include "core/system/machine.h"

namespace headrace {
namespace {

std::filesystem::path default_folder() {
  using std::filesystem::path;
  if (std::string own = environment_text("HEADRACE_CACHE_DIR"); !own.empty()) return own;
  if (const path all = environment_text("XDG_CACHE_HOME"); !all.empty()) return all / "headrace";
  const path home = environment_text("HOME");
  return home.empty() ? home : home / ".cache" / "headrace";
}

// None on a network's file system, where looking an index up takes longer than building it again.
std::int64_t room_for_shared_indexes(const std::filesystem::path& folder) {
  constexpr std::int64_t kMostBytes = std::int64_t{16} << 30;  // Enough for ImageNet.
  constexpr std::int64_t kShareOfDisk = 20;
  constexpr std::uint32_t kZfsMagic = 0x2fc12fc1;
  constexpr std::array<std::uint32_t, 7> kLocal = {
      EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,    F2FS_SUPER_MAGIC,
      TMPFS_MAGIC,      kZfsMagic,       OVERLAYFS_SUPER_MAGIC};
  std::error_code error;
  std::filesystem::path existing = std::filesystem::absolute(folder, error);
  struct statfs disk {};
  while (statfs(existing.c_str(), &disk) != 0) {
    if (!existing.has_relative_path()) return 0;
    existing = existing.parent_path();
  }
  if (std::ranges::count(kLocal, static_cast<std::uint32_t>(disk.f_type)) == 0) return 0;
  return std::min(kMostBytes,
                  static_cast<std::int64_t>(disk.f_blocks) * disk.f_bsize / kShareOfDisk);
}

void fill_from(const char* variable, std::optional<std::int64_t>& bytes) {
  if (!bytes && !environment_text(variable).empty())
    bytes = environment_count(variable, 0, CacheOptions::kMostBytes >> 20) << 20;
}

}  // namespace

CacheOptions CacheOptions::with_defaults() const {
  constexpr std::int64_t kIndexShareOfMemory = 32;
  CacheOptions all = *this;
  if (all.folder.empty()) all.folder = default_folder();
  fill_from("HEADRACE_CACHE_LIMIT_MIB", all.limit_bytes);
  fill_from("HEADRACE_CACHE_MIB", all.fetched_bytes);
  fill_from("HEADRACE_INDEX_DISK_MIB", all.crop_index_bytes);
  fill_from("HEADRACE_INDEX_MEMORY_MIB", all.crop_index_memory_bytes);
  all.fetched_bytes = all.fetched_bytes.value_or(0);
  if (!all.crop_index_bytes) {
    // Whoever gives the indexes no memory means to turn them off.
    const bool shares = is_for_a_rank && all.crop_index_memory_bytes != 0;
    all.crop_index_bytes = shares ? room_for_shared_indexes(all.folder) : 0;
  }
  if (!all.crop_index_memory_bytes)
    all.crop_index_memory_bytes = available_memory_bytes() / kIndexShareOfMemory;
  return all;
}

}  // namespace headrace

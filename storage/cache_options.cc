#include "storage/cache_options.h"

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
  all.crop_index_bytes = all.crop_index_bytes.value_or(0);
  if (!all.crop_index_memory_bytes)
    all.crop_index_memory_bytes = available_memory_bytes() / kIndexShareOfMemory;
  return all;
}

}  // namespace headrace

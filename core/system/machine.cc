#include "core/system/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "core/system/environment.h"
#include "core/system/text.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

// The folders of this process's cgroups and of their ancestors, since an ancestor's limit applies
// too.
std::vector<fs::path> cgroup_folders(const fs::path& root) {
  std::vector<fs::path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH. With cgroups version 2 there is one, without controllers.
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    folders.push_back(root / "sys/fs/cgroup" / controllers);
    for (const fs::path& name : fs::path(path).relative_path())
      folders.push_back(folders.back() / name);
  }
  return folders;
}

// Zero for a file that is missing, and for "max".
std::int64_t number_in(const fs::path& file, int place = 0) {
  std::ifstream stream(file);
  std::int64_t number = 0;
  for (int read = 0; read <= place; ++read) stream >> number;
  return number;
}

// Slurm sets a number of MiB. Users who set it for `srun` may add a unit. Zero stands for no limit.
std::int64_t slurm_bytes(const char* name) {
  constexpr double kMostBytes = 1e14;
  std::string text = lowercase(environment_text(name));
  if (text.ends_with('b')) text.pop_back();
  const std::size_t unit =
      text.empty() ? std::string::npos : std::string_view("kmgt").find(text.back());
  if (unit != std::string::npos) text.pop_back();
  const int shift = unit == std::string::npos ? 20 : 10 * static_cast<int>(unit + 1);
  const double bytes = std::ldexp(parse_number<std::uint32_t>(text).value_or(0), shift);
  return static_cast<std::int64_t>(std::min(bytes, kMostBytes));
}

}  // namespace

int available_cores(const fs::path& root) {
  cpu_set_t mask;
  std::int64_t cores = sched_getaffinity(0, sizeof(mask), &mask) == 0
                           ? CPU_COUNT(&mask)
                           : std::max(1U, std::thread::hardware_concurrency());
  const auto limit = [&](std::int64_t quota, std::int64_t period) {
    if (quota > 0 && period > 0) cores = std::min(cores, (quota + period - 1) / period);
  };
  for (const fs::path& folder : cgroup_folders(root)) {
    limit(number_in(folder / "cpu.max"), number_in(folder / "cpu.max", 1));
    limit(number_in(folder / "cpu.cfs_quota_us"), number_in(folder / "cpu.cfs_period_us"));
  }
  // Slurm sets the affinity mask only on clusters that are configured for it, so the mask alone may
  // allow more cores than the job was given.
  for (const char* name : {"SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"})
    limit(environment_count(name, 0, INT32_MAX), 1);
  return static_cast<int>(cores);
}

std::int64_t available_memory_bytes(const fs::path& root) {
  std::int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const auto limit = [&](std::int64_t most) { bytes = most > 0 ? std::min(bytes, most) : bytes; };
  for (const fs::path& folder : cgroup_folders(root)) {
    // Above memory.high the kernel does not kill a process, but slows it to a crawl.
    for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"})
      limit(number_in(folder / name));
  }
  // Some clusters enforce these by watching the job, and then no cgroup shows them.
  limit(slurm_bytes("SLURM_MEM_PER_NODE"));
  limit(slurm_bytes("SLURM_MEM_PER_CPU") * environment_count("SLURM_CPUS_ON_NODE", 0, 1 << 16));
  return bytes;
}

}  // namespace headrace

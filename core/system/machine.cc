#include "core/system/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "core/system/environment.h"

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
  for (const fs::path& folder : cgroup_folders(root)) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (const std::int64_t limit = number_in(folder / name); limit > 0)
        bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

}  // namespace headrace

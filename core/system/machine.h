#pragma once

#include <cstdint>
#include <filesystem>

namespace headrace {

// What this process may use of the machine, by its affinity mask, its cgroups and Slurm. `root`
// holds proc/ and sys/.
int available_cores(const std::filesystem::path& root = "/");
std::int64_t available_memory_bytes(const std::filesystem::path& root = "/");

}  // namespace headrace

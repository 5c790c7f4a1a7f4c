#pragma once

#include <cstdint>
#include <filesystem>

namespace headrace {

// How much of the machine this process may use, according to its affinity mask, its cgroups and
// Slurm. `root` is the folder that holds proc/ and sys/.
int available_cores(const std::filesystem::path& root = "/");
std::int64_t available_memory_bytes(const std::filesystem::path& root = "/");

}  // namespace headrace

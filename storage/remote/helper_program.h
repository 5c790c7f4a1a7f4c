#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

namespace headrace {

// The status with which a shell says that a program is not installed.
inline constexpr int kNotInstalled = 127;

struct HelperResult {
  int status = 0;
  std::string output{};     // It may hold secrets.
  std::string complaint{};  // The last line of its standard error.
};

// Runs a program from the PATH to its end, with no input. Throws MachineError if it takes over a
// minute, or if `stop` is set meanwhile.
HelperResult run_helper(std::vector<std::string> words, const std::atomic<bool>& stop);

}  // namespace headrace

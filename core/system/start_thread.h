#pragma once

#include <string>
#include <system_error>
#include <thread>
#include <utility>

#include "core/error.h"

namespace headrace::net {

// Throws MachineError, naming the `purpose`, if the system has no thread to give.
template <typename Action>
std::thread start_thread(const std::string& purpose, Action action) {
  try {
    return std::thread(std::move(action));
  } catch (const std::system_error& error) {
    throw MachineError("cannot start a thread for " + purpose + ": " + error.code().message() +
                       "; raise the limit on processes (ulimit -u, or the cgroup's pids.max)");
  }
}

}  // namespace headrace::net

#pragma once

#include <functional>
#include <string_view>

#include "core/system/log.h"
#include "net/transport/link.h"
#include "net/transport/waking_clock.h"

namespace headrace::net {

// Everything outside itself that a Dispatch uses, so that a test can simulate the network and the
// clock.
struct Surroundings {
  WakingClock* clock = nullptr;
  Dial dial{};
  // Asks for `Dispatch::advance` to be called soon. It must not make that call itself, since the
  // dispatch is in the middle of other work.
  std::function<void()> wake{};
  std::function<void(std::string_view)> inform = log_info;
  std::function<void(std::string_view)> warn = log_warning;
};

}  // namespace headrace::net

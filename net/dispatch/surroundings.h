#pragma once

#include <functional>
#include <string_view>

#include "core/system/log.h"
#include "net/transport/link.h"
#include "net/transport/waking_clock.h"

namespace headrace::net {

// All that dispatching touches outside itself, so that a test can play the world.
struct Surroundings {
  WakingClock* clock = nullptr;
  Dial dial{};
  // Asks for a call of `Dispatch::advance`, soon but not from within.
  std::function<void()> wake{};
  std::function<void(std::string_view)> inform = log_info;
  std::function<void(std::string_view)> warn = log_warning;
};

}  // namespace headrace::net

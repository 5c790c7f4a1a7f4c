#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <optional>
#include <utility>

namespace headrace::net {

using Time = std::chrono::milliseconds;

// The time for which this process has been running. A process that was stopped for an hour, by
// Ctrl-Z, a debugger or Slurm, has not been kept waiting for an hour by its peers. It notices a
// stop by the gap between two readings, so it must be read a few times a second, and from one
// thread.
class WakingClock {
 public:
  explicit WakingClock(std::function<Time()> wall_time)
      : wall_time_(std::move(wall_time)), last_reading_(wall_time_()) {}

  Time now() {
    const Time reading = wall_time_();
    const Time gap = reading - std::exchange(last_reading_, reading);
    now_ += std::min(gap, kLongestGap);
    if (gap > kLongSleep) woke_ = now_;
    return now_;
  }

  // True just after a stop so long that peers may have hung up on this process.
  bool has_just_woken() {
    const Time current = now();
    return woke_ && current - *woke_ < kWakingUp;
  }

 private:
  static constexpr Time kLongestGap{500};
  static constexpr Time kLongSleep{5000};
  static constexpr Time kWakingUp{2000};

  std::function<Time()> wall_time_;
  Time last_reading_;
  Time now_{};
  std::optional<Time> woke_;
};

}  // namespace headrace::net

#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/profile.h"
#include "core/trace.h"

namespace headrace {

// Counts where the time of a job's stages goes. Thread-safe, and it may outlive the job.
class Meters {
 public:
  using Clock = Trace::Clock;
  enum class Use : std::uint8_t { busy, waiting, gpu };

  // `trace` may be null.
  Meters(std::vector<OperatorProfile> stages, std::shared_ptr<Trace> trace);

  // Says whether any step is being computed. The first call with true starts the job's clock.
  void set_working(bool is_working);
  // Stops the job's clock.
  void finish();

  // A stage calls `enter` when it takes up a step, and `leave` when it hands the step on.
  void enter(std::size_t stage);
  void leave(std::size_t stage, std::int64_t samples, std::int64_t output_bytes);
  // Adds the time from `begin` until now to the stage's total for `use`. A trace shows it on
  // `track`, or on the calling thread's track if that is empty.
  void spend(std::size_t stage, Use use, std::int64_t step, Clock::time_point begin,
             const std::string& track = "");
  void add_consumer_wait(Clock::time_point begin);

  // Returns a profile with the figures that this class counts. Job::profile adds the others.
  Profile profile() const;

 private:
  // Runs while it has been started more often than stopped.
  struct Stopwatch {
    void start(Clock::time_point now);
    void stop(Clock::time_point now);
    double seconds(Clock::time_point now) const;

    std::int64_t depth = 0;
    Clock::time_point since{};
    Clock::duration total{};
  };

  mutable std::mutex mutex_;
  std::vector<OperatorProfile> stages_;
  std::vector<Stopwatch> active_;
  // Indexed by stage and then by Use. Every sample adds to these, so they do not take the lock.
  std::vector<std::array<std::atomic<Clock::rep>, 3>> spent_;
  Stopwatch working_;
  std::optional<Clock::time_point> started_;
  std::optional<Clock::time_point> finished_;
  Clock::duration consumer_wait_{};
  std::shared_ptr<Trace> trace_;
};

}  // namespace headrace

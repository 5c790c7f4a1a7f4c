#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>

namespace headrace {

// Logs how far indexing has come, once that has taken a while. A line suits a trainer's log, where
// a bar would not. Thread-safe.
class IndexProgress {
 public:
  IndexProgress(std::string subject, std::int64_t shard_count)
      : subject_(std::move(subject)), shard_count_(shard_count) {}

  void count_one();

 private:
  using Clock = std::chrono::steady_clock;

  std::string subject_;
  std::int64_t shard_count_;
  Clock::time_point start_ = Clock::now();
  std::mutex mutex_;
  std::int64_t done_ = 0;
  Clock::duration next_report_ = std::chrono::seconds(1);
};

}  // namespace headrace

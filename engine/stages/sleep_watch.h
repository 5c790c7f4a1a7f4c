#pragma once

#include <sys/resource.h>

#include <atomic>
#include <cstdint>

namespace headrace {

// Learns whether a reader's calls sleep, as they do on a cold or mounted file system. Such calls
// belong on the many threads that sleep, and others on the few that compute. Thread-safe.
class SleepWatch {
 public:
  template <typename Call>
  void observe(const Call& call) {
    const std::int64_t before = sleeps_of_thread();
    call();
    sleepers_ += sleeps_of_thread() > before ? 1 : 0;
    ++calls_;
  }

  // By the calls since it last had enough of them.
  bool mostly_sleeps() {
    constexpr std::int64_t kEnoughCalls = 16;
    if (calls_ >= kEnoughCalls) mostly_sleeps_ = 4 * sleepers_.exchange(0) > calls_.exchange(0);
    return mostly_sleeps_;
  }

 private:
  static std::int64_t sleeps_of_thread() {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
  }

  std::atomic<std::int64_t> calls_ = 0;
  std::atomic<std::int64_t> sleepers_ = 0;
  std::atomic<bool> mostly_sleeps_ = false;
};

}  // namespace headrace

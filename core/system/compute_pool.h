#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace headrace {

// The threads that do all heavy work, so that actors never block.
class ComputePool {
 public:
  // Neither function may throw.
  struct Work {
    const void* owner = nullptr;  // Owners that have work get equal shares of the threads' time.
    std::int64_t order = 0;  // Lowest first, so the oldest step finishes first; ties by arrival.
    std::size_t count = 1;   // At least 1.
    std::function<void(std::size_t index)> run{};
    std::function<void()> done{};  // Called once, after every `run` has returned.
  };

  explicit ComputePool(int threads);
  ComputePool(const ComputePool&) = delete;
  ComputePool& operator=(const ComputePool&) = delete;
  ~ComputePool() { stop(); }

  // Keeps these threads from pushing a busy thread off its core when they wake. Call it for a pool
  // whose threads wake often and run only briefly.
  void forgo_preemption();

  void submit(Work work);

  // The time spent in `run`, by all threads together.
  std::chrono::nanoseconds busy_time();

  // Waits for the calls that are running and drops all other work, now and later.
  void stop();

 private:
  struct Progress {
    Work work;
    std::size_t claimed = 0;
    std::size_t finished = 0;
  };

  // One owner's work that still has indexes which no thread has claimed. A lane is removed when its
  // queue becomes empty.
  struct Lane {
    std::multimap<std::int64_t, std::shared_ptr<Progress>> queue;
    std::chrono::nanoseconds served{};
  };
  using Lanes = std::map<const void*, Lane>;

  Lanes::iterator least_served();
  void serve();

  std::size_t thread_count_;
  std::mutex mutex_;
  std::condition_variable wake_;
  Lanes lanes_;
  std::chrono::nanoseconds busy_time_{};
  bool stopped_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace headrace

#include "core/system/compute_pool.h"

#include <fmt/format.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <system_error>

#include "core/error.h"

namespace headrace {
namespace {

// A thread claims several indexes of a large batch at once, so that it takes the lock less often.
// The claims stay small enough for all threads to finish at about the same time.
constexpr std::size_t kClaimsPerThread = 32;

}  // namespace

ComputePool::ComputePool(int threads) : thread_count_(threads) {
  try {
    while (threads_.size() < thread_count_) threads_.emplace_back([this] { serve(); });
  } catch (const std::system_error& error) {
    stop();
    throw MachineError(fmt::format("cannot start {} threads: {}", threads, error.what()));
  }
}

void ComputePool::forgo_preemption() {
  const sched_param none{};
  for (std::thread& thread : threads_)
    pthread_setschedparam(thread.native_handle(), SCHED_BATCH, &none);
}

void ComputePool::submit(Work work) {
  const std::int64_t order = work.order;
  auto progress = std::make_shared<Progress>(Progress{std::move(work)});
  {
    const std::scoped_lock lock(mutex_);
    if (stopped_) return;
    // An owner that had no work starts level with the least served one. If it started at zero, it
    // would have all threads to itself until it caught up.
    const auto level = lanes_.empty() ? std::chrono::nanoseconds() : least_served()->second.served;
    Lane& lane = lanes_.try_emplace(progress->work.owner, Lane{{}, level}).first->second;
    lane.queue.emplace(order, std::move(progress));
  }
  wake_.notify_one();
}

std::chrono::nanoseconds ComputePool::busy_time() {
  const std::scoped_lock lock(mutex_);
  return busy_time_;
}

void ComputePool::stop() {
  Lanes dropped;
  {
    const std::scoped_lock lock(mutex_);
    stopped_ = true;
    dropped.swap(lanes_);
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

ComputePool::Lanes::iterator ComputePool::least_served() {
  return std::ranges::min_element(lanes_, {},
                                  [](const auto& entry) { return entry.second.served; });
}

void ComputePool::serve() {
  pthread_setname_np(pthread_self(), "headrace.pool");
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [this] { return stopped_ || !lanes_.empty(); });
    if (stopped_) return;
    const auto lane = least_served();
    auto& queue = lane->second.queue;
    std::shared_ptr<Progress> progress = queue.begin()->second;
    const std::size_t count = progress->work.count;
    const std::size_t claim = std::max<std::size_t>(1, count / (thread_count_ * kClaimsPerThread));
    const std::size_t begin = progress->claimed;
    const std::size_t end = std::min(count, begin + claim);
    progress->claimed = end;
    if (end == count) queue.erase(queue.begin());
    if (queue.empty()) lanes_.erase(lane);
    const bool has_more = !lanes_.empty();

    lock.unlock();
    // Each thread wakes only the next. If hundreds of reading threads woke at once, they would
    // crowd busy threads off their cores.
    if (has_more) wake_.notify_one();
    const auto start = std::chrono::steady_clock::now();
    for (std::size_t index = begin; index < end; ++index) progress->work.run(index);
    const auto spent = std::chrono::steady_clock::now() - start;
    lock.lock();

    busy_time_ += spent;
    if (const auto own = lanes_.find(progress->work.owner); own != lanes_.end())
      own->second.served += spent;
    progress->finished += end - begin;
    if (progress->finished == count) {
      lock.unlock();
      progress->work.done();
      progress.reset();
      lock.lock();
    }
  }
}

}  // namespace headrace

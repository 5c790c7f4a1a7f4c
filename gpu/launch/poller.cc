#include "gpu/launch/poller.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>

#include "core/error.h"

namespace headrace::gpu {
namespace {

// A watch without `done` only holds buffers, so nothing is in a hurry for it. In training there is
// nearly always one, for the batch that the trainer is using.
constexpr std::chrono::microseconds kAwaitedInterval(50);
constexpr std::chrono::microseconds kIdleInterval(2000);

struct Finished {
  Poller::Watch watch;
  std::optional<std::string> fault;
};

// Removes the watches that have finished, and returns them oldest first. It queries them newest
// first. After a fault every query fails, so if the fault strikes during this loop, the older
// watches see it too, and a newer one is never blamed ahead of them.
std::list<Finished> take_finished(std::list<Poller::Watch>& open) {
  std::list<Finished> finished;
  for (auto watch = open.end(); watch != open.begin();) {
    --watch;
    std::optional<std::string> fault;
    try {
      if (!std::ranges::all_of(watch->events, &DeviceEvent::is_done)) continue;
    } catch (const Error& error) {
      fault = error.what();
    }
    finished.push_front({std::move(*watch), fault});
    watch = open.erase(watch);
  }
  return finished;
}

}  // namespace

struct Poller::State {
  void serve() {
    pthread_setname_np(pthread_self(), "headrace.poller");
    std::unique_lock lock(mutex);
    while (true) {
      wake.wait(lock, [this] { return stopping || !open.empty(); });
      if (open.empty()) return;
      std::list<Finished> finished = take_finished(open);
      for (const auto& [watch, fault] : finished) {
        if (watch.done) watch.done(fault);
      }
      // The buffers are dropped outside the lock, since dropping one may start another watch.
      lock.unlock();
      finished.clear();
      std::this_thread::sleep_for(kAwaitedInterval);
      lock.lock();
      wake.wait_for(lock, kIdleInterval, [this] {
        return stopping ||
               std::ranges::any_of(open, [](const Watch& watch) { return !!watch.done; });
      });
    }
  }

  std::mutex mutex;
  std::condition_variable wake;
  std::list<Watch> open;
  bool muted = false;
  bool stopping = false;
};

Poller::Poller()
    : state_(std::make_shared<State>()), thread_([state = state_] { state->serve(); }) {}

Poller::~Poller() {
  {
    const std::scoped_lock lock(state_->mutex);
    state_->stopping = true;
  }
  state_->wake.notify_one();
  // A held buffer can be the last owner of this object. Then this runs on the poller's own thread,
  // which cannot join itself. The thread shares `state_`, so it can finish alone.
  if (std::this_thread::get_id() == thread_.get_id()) {
    thread_.detach();
  } else {
    thread_.join();
  }
}

void Poller::watch(Watch watch) {
  const std::scoped_lock lock(state_->mutex);
  if (state_->muted) watch.done = nullptr;
  state_->open.push_back(std::move(watch));
  state_->wake.notify_one();
}

void Poller::mute() {
  const std::scoped_lock lock(state_->mutex);
  state_->muted = true;
  for (Watch& watch : state_->open) watch.done = nullptr;
}

}  // namespace headrace::gpu

#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "core/batch.h"

namespace headrace::gpu {

// The one thread that watches events. Whoever queues work hands it the work's buffers, and they go
// back to their pools only when the work's events are done. So no buffer in a pool is still in use
// on the device, and any stream may take one without waiting.
class Poller {
 public:
  struct Watch {
    std::vector<SharedEvent> events{};
    std::vector<Buffer> held{};
    // Called when the events are done, with the fault if there was one. It runs on the poller's
    // thread and under its lock, so it should do no more than send a message. One fault fails all
    // later work too, so watches are reported oldest first, which lets the oldest take the blame.
    std::function<void(const std::optional<std::string>& fault)> done{};
  };

  Poller();
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;
  // Waits for every event, so that no buffer is freed under running work.
  ~Poller();

  void watch(Watch watch);
  // No `done` runs after this returns. Buffers are still held until their events are done.
  void mute();

 private:
  struct State;
  std::shared_ptr<State> state_;
  std::thread thread_;
};

}  // namespace headrace::gpu

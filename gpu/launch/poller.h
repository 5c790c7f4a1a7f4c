#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "core/batch.h"

namespace headrace::gpu {

// The one thread that watches events. It is what makes the pools stream-ordered: whoever queues
// work hands it the buffers, and they go back to their pools only when the work's event is done.
class Poller {
 public:
  struct Watch {
    std::vector<SharedEvent> events{};
    std::vector<Buffer> held{};
    // Gets the fault, if there was one. It may only send a message. Faults are reported oldest
    // first, since one fault fails all later work too.
    std::function<void(const std::optional<std::string>& fault)> done{};
  };

  Poller();
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;
  // Waits for every event, so that no buffer is freed under running work.
  ~Poller();

  void watch(Watch watch);
  // No `done` runs after this returns. Buffers are still held.
  void mute();

 private:
  struct State;
  std::shared_ptr<State> state_;
  std::thread thread_;
};

}  // namespace headrace::gpu

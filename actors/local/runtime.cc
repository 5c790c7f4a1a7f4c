#include "actors/local/runtime.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <csignal>
#include <future>
#include <system_error>
#include <thread>
#include <vector>

#include "core/error.h"
#include "core/system/machine.h"
#include "formats/jpeg/index_cache.h"

namespace headrace {
namespace {

// Actors only pass messages and do trivial work, so one scheduler thread feeds many computing.
constexpr int kComputeThreadsPerScheduler = 16;
constexpr int kServiceThreads = 3;  // CAF's clock, printer and logger.

// Without a budget, the step window keeps an ordinary job far below this. It leaves each thread
// room for a large photo, and most of the machine to the training program.
std::int64_t default_memory_limit(int threads) {
  constexpr std::int64_t kBytesPerThread = 256 << 20;
  return std::min(kBytesPerThread * std::max(threads, 8), available_memory_bytes() / 4);
}

int scheduler_threads(int compute_threads) {
  return 1 + (compute_threads - 1) / kComputeThreadsPerScheduler;
}

// CAF ends the process if one of its threads cannot start, so as many are started here first.
void check_room_for_threads(int count) {
  std::vector<pid_t> ids(count);
  {
    std::promise<void> all_started;
    std::vector<std::jthread> threads;
    try {
      const std::shared_future<void> gate = all_started.get_future().share();
      for (pid_t& id : ids) {
        threads.emplace_back([&id, gate] {
          id = gettid();
          gate.wait();
        });
      }
    } catch (const std::system_error& error) {
      all_started.set_value();
      throw MachineError(fmt::format("cannot start the actors' threads: {}", error.what()));
    }
    all_started.set_value();
  }
  // A joined thread counts against the limit a moment longer.
  for (const pid_t id : ids) {
    while (tgkill(getpid(), id, 0) == 0) std::this_thread::yield();
  }
}

struct ActorConfig : caf::actor_system_config {
  explicit ActorConfig(int compute_threads) {
    // Work stealing polls, which takes cores from the pool and from the training program.
    set("scheduler.policy", caf::atom("sharing"));
    set("scheduler.max-threads", scheduler_threads(compute_threads));
    check_room_for_threads(scheduler_threads(compute_threads) + kServiceThreads);
  }
};

}  // namespace

struct Runtime::Actors {
  // Making a system, or spawning in one, leaves the thread holding the system's logger, and the
  // system's destructor waits until all have let go. Another thread may be the one to destroy it.
  explicit Actors(int threads) : config(threads), system(config) { CAF_SET_LOGGER_SYS(nullptr); }

  ActorConfig config;
  caf::actor_system system;
};

// A thread decodes about 1,000 photos a second, so 64 requests each cover 60 ms of latency.
Runtime::Runtime(int threads, std::optional<std::int64_t> memory_budget_bytes)
    : crop_indexes(std::make_shared<CropIndexMemory>()),
      budget(memory_budget_bytes.value_or(default_memory_limit(threads)), available_memory_bytes()),
      compute(threads),
      actors_(std::make_unique<Actors>(threads)),
      waiting_threads_(std::min(64 * threads, 512)) {
  buffers.limit_footprint(budget.limit_bytes());
}

// The pool's work holds actor handles, so it goes first.
Runtime::~Runtime() {
  budget.stop();
  compute.stop();
  if (waiting_) waiting_->stop();
}

ComputePool& Runtime::waiting() {
  std::call_once(starts_waiting_, [this] {
    waiting_ = std::make_unique<ComputePool>(waiting_threads_);
    waiting_->forgo_preemption();
  });
  return *waiting_;
}

caf::actor_system& Runtime::system() { return actors_->system; }

}  // namespace headrace

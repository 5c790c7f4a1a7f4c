#include "actors/runtime.h"

#include <algorithm>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>

#include "core/machine.h"
#include "operators/jpeg/index_cache.h"

namespace headrace {
namespace {

// Actors only pass messages and do trivial work, so one scheduler thread feeds many computing.
constexpr int kComputeThreadsPerScheduler = 16;

// Without a budget, the step window keeps an ordinary job far below this. It leaves each thread
// room for a large photo, and most of the machine to the training program.
std::int64_t default_memory_limit(int threads) {
  constexpr std::int64_t kBytesPerThread = 256 << 20;
  return std::min(kBytesPerThread * std::max(threads, 8), available_memory_bytes() / 4);
}

struct ActorConfig : caf::actor_system_config {
  explicit ActorConfig(int compute_threads) {
    // Work stealing polls, which takes cores from the pool and from the training program.
    set("scheduler.policy", caf::atom("sharing"));
    set("scheduler.max-threads", 1 + (compute_threads - 1) / kComputeThreadsPerScheduler);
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

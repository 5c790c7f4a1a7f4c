#include "actors/local/runtime.h"

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <csignal>
#include <future>
#include <system_error>
#include <thread>
#include <vector>

#include "core/error.h"

namespace headrace {
namespace {

// Actors only pass messages and do trivial work, so one scheduler thread feeds many computing.
constexpr int kComputeThreadsPerScheduler = 16;
constexpr int kServiceThreads = 3;  // CAF's clock, printer and logger.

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
          id = static_cast<pid_t>(syscall(SYS_gettid));  // glibc 2.28 has no function for it.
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
    while (syscall(SYS_tgkill, getpid(), id, 0) == 0) std::this_thread::yield();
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

Runtime::Runtime(int threads, std::optional<std::int64_t> memory_budget_bytes,
                 const CacheOptions& cache)
    : Workers(threads, memory_budget_bytes, cache), actors_(std::make_unique<Actors>(threads)) {}

// The threads' work holds actor handles, so it goes first.
Runtime::~Runtime() { stop(); }

caf::actor_system& Runtime::system() { return actors_->system; }

}  // namespace headrace

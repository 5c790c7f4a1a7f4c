#pragma once

#include <memory>
#include <optional>

#include "engine/workers.h"

namespace caf {
class actor_system;
}

namespace headrace {

// The engine's workers, and the actor system that hands them their work.
class Runtime : public Workers {
 public:
  // Throws MachineError if the threads cannot start.
  Runtime(int threads, std::optional<std::int64_t> memory_budget_bytes, const CacheOptions& cache);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  // Waits for every actor, so all jobs must have been told to end.
  ~Runtime();

  caf::actor_system& system();

 private:
  struct Actors;
  std::unique_ptr<Actors> actors_;
};

}  // namespace headrace

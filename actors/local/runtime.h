#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "core/buffer_pool.h"
#include "core/system/compute_pool.h"
#include "core/system/memory_budget.h"

namespace caf {
class actor_system;
}

namespace headrace {

class CropIndexMemory;

// The threads, buffers, crop indexes and actor system that jobs run on. A pipeline has its own; all
// jobs on a node share one.
class Runtime {
 public:
  // Throws MachineError if the threads cannot start.
  explicit Runtime(int threads, std::optional<std::int64_t> memory_budget_bytes = std::nullopt);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  // Waits for every actor, so all jobs must have been told to end.
  ~Runtime();

  caf::actor_system& system();
  // Many threads, for operators that wait. The first call starts them.
  ComputePool& waiting();

  std::shared_ptr<CropIndexMemory> crop_indexes;
  MemoryBudget budget;
  BufferPool buffers;
  ComputePool compute;

 private:
  struct Actors;
  std::unique_ptr<Actors> actors_;
  int waiting_threads_;
  std::once_flag starts_waiting_;
  std::unique_ptr<ComputePool> waiting_;
};

}  // namespace headrace

#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "core/buffer_pool.h"
#include "core/system/compute_pool.h"
#include "core/system/memory_budget.h"
#include "engine/stages/waiting_room.h"
#include "storage/cache_options.h"

namespace headrace {

class CropIndexMemory;

// The threads and the memory that jobs compute with. A pipeline has its own, and all jobs on a node
// share one. Thread-safe.
class Workers {
 public:
  // Throws MachineError if the threads cannot start.
  Workers(int threads, std::optional<std::int64_t> memory_budget_bytes, const CacheOptions& cache);

  // `sleeping` and `waiting_room` start their threads when first called, and may throw
  // MachineError.
  //
  // A large pool for reads from a cold or mounted file system. Such a read blocks its thread, so it
  // takes many threads to keep enough reads under way.
  ComputePool& sleeping();
  WaitingRoom& waiting_room();

  // Waits for the samples that are running or in the waiting room. All other work is dropped, and
  // so is any that comes later. The caller must have cancelled every job first.
  void stop();

  std::shared_ptr<CropIndexMemory> crop_indexes;
  MemoryBudget budget;
  BufferPool buffers;
  ComputePool compute;

 private:
  int threads_;
  std::mutex mutex_;
  bool is_stopped_ = false;
  std::optional<ComputePool> sleeping_;
  std::optional<WaitingRoom> waiting_room_;
};

}  // namespace headrace

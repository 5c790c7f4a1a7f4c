#pragma once

#include <atomic>

#include "actors/outbox.h"
#include "core/buffer_pool.h"
#include "core/compute_pool.h"

namespace headrace {

// What a job's actors share. Its owner stops both pools, then the actors, and destroys it last.
struct Workplace {
  explicit Workplace(int threads) : compute(threads) {}

  BufferPool buffers;
  Outbox outbox;
  std::atomic<bool> cancelled = false;
  ComputePool compute;
  // One thread keeps a stream's calls in order, and lets them wait without stalling other work.
  ComputePool streams{1};
};

}  // namespace headrace

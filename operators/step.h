#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/batch.h"
#include "core/buffer_pool.h"
#include "core/counters.h"
#include "operators/gpu_recorder.h"

namespace headrace {

class MemoryAccount;

// An order to compute some samples. Any set of samples will do, unless an operator mixes a batch.
struct Step {
  std::int64_t id = 0;     // Unique in a job.
  std::int64_t order = 0;  // Its place in the stream; a step of replacements has its parent's.
  std::int64_t epoch = 0;
  std::vector<std::int64_t> sample_ids{};
  mutable std::atomic<std::int64_t> bytes_allocated = 0;  // For outputs, by all stages together.
  mutable std::atomic<bool> is_abandoned = false;  // Nobody wants its results, so none is computed.
  // Set before the first stage sees the step. Without one, no budget applies.
  mutable std::shared_ptr<MemoryAccount> account{};
};

using SharedStep = std::shared_ptr<const Step>;

// One step at one stage. Threads share it, and each writes only its own samples of `outputs`.
struct StageWork {
  SharedStep step{};
  std::vector<SharedBatch> inputs{};
  std::vector<Batch> outputs{};
  BufferPool* scratch = nullptr;
  BufferPool* cpu_outputs = nullptr;
  BufferPool* gpu_outputs = nullptr;
  GpuRecorder* recorder = nullptr;  // Set if the stage has work for the GPU.
  Counters* counters = nullptr;

  BufferPool& pool_for(const TensorSpec& spec) const {
    return spec.device == Device::gpu ? *gpu_outputs : *cpu_outputs;
  }
};

}  // namespace headrace

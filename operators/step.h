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

// A request to compute some samples. They need not be a whole batch, unless an operator mixes the
// batch: a round of replacements is a Step too.
struct Step {
  std::int64_t id = 0;  // Unique in a job.
  // Its place in the stream. All rounds of one step have the same order, but ids of their own.
  std::int64_t order = 0;
  std::int64_t epoch = 0;
  std::vector<std::int64_t> sample_ids{};
  mutable std::atomic<std::int64_t> bytes_allocated = 0;  // For outputs, by all stages together.
  // Set when nobody wants the results any more. Samples that have not started then get a gap.
  mutable std::atomic<bool> is_abandoned = false;
  // Set before the first stage sees the step. If it is null, no memory budget applies.
  mutable std::shared_ptr<MemoryAccount> account{};
};

using SharedStep = std::shared_ptr<const Step>;

// Samples of a step that share work, such as clips that overlap. One thread computes them in turn.
struct Bundle {
  std::vector<std::size_t> places{};
  std::shared_ptr<void> kept{};  // What the operator keeps from one of them to the next.
};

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
  // By sample. Null, or empty altogether, for samples that are computed on their own.
  std::vector<Bundle*> bundles{};

  BufferPool& pool_for(const TensorSpec& spec) const {
    return spec.device == Device::gpu ? *gpu_outputs : *cpu_outputs;
  }
};

}  // namespace headrace

#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "graph/checkpoint.h"
#include "graph/sampler.h"
#include "operators/operator.h"

namespace headrace {

namespace gpu {
class Accelerator;
}

// What to do with a bad sample.
enum class OnError : std::uint8_t {
  fail,     // Stop the job.
  skip,     // Drop it from every output.
  replace,  // Keep the batch full with another sample, chosen by key.
};

struct RunOptions {
  std::optional<std::int64_t> epochs = 1;  // Counted from the start of the job. None: no end.
  std::optional<std::int64_t> steps{};     // Counted from the start of this run.
  Shard shard{};
  LastBatch last_batch = LastBatch::partial;
  OnError on_error = OnError::fail;
  // Bad samples allowed per epoch. By default 1% of the dataset, and at least 100.
  std::optional<std::int64_t> max_errors{};
  std::optional<Checkpoint> resume_from{};
  Resources resources{};
  int gpu_index = 0;                                // As CUDA counts.
  std::shared_ptr<gpu::Accelerator> accelerator{};  // If set, it is used in place of `gpu_index`.

  // These three never change the stream.
  std::optional<int> threads{};  // By default one per core.
  // For steps that are running or waiting to be taken, on the host and the GPU together. One step
  // is always allowed. By default 32 MiB per thread, and at least 96 MiB (1 GiB with a GPU) and 2
  // steps.
  std::optional<std::int64_t> memory_budget_bytes{};
  bool optimize = true;
};

}  // namespace headrace

#pragma once

#include "gpu/kernels/kernels.h"
#include "kernels/sweeps/sweep.h"

namespace headrace::gpu {

struct SweepTask {
  Sweep sweep{};
  std::int64_t first_block = 0;
};

namespace kernels {

// Each thread computes one column of one row.
HEADRACE_KERNEL void sweep(const Launch& launch, std::int64_t block, int thread) {
  const SweepTask& task = static_cast<const SweepTask*>(launch.tasks)[launch.task_of_block[block]];
  const std::int64_t place = (block - task.first_block) * kBlockThreads + thread;
  const std::int64_t row = place / task.sweep.columns;
  const std::int64_t column = place % task.sweep.columns;
  if (row < task.sweep.rows)
    task.sweep.visit([&](const auto& work) { work(row, column, column + 1); });
}

}  // namespace kernels
}  // namespace headrace::gpu

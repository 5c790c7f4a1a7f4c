#pragma once

#include "gpu/kernels/kernel_tasks.h"
#include "gpu/launch/table.h"
#include "kernels/image/recipe.h"
#include "kernels/image/taps.h"

namespace headrace::gpu {

// One sample's share of a launch. `task.table` and `task.first_block` are set at the launch.
struct RenderJob {
  Kernel kernel = Kernel::render;
  RenderTask task{};
  Table table{};
  std::int64_t block_count = 0;
};

// The kernel depends only on the types and on whether there is a filter, so a batch needs only one.
RenderJob make_render_job(const ImageRecipe& recipe, const Sampling& sampling,
                          const ImageView& target);

}  // namespace headrace::gpu

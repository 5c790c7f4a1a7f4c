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

// Describes the render of one sample. The choice of kernel depends only on the dtypes and on
// whether the recipe resamples, so all samples of a batch get the same kernel.
RenderJob make_render_job(const ImageRecipe& recipe, const Sampling& sampling,
                          const ImageView& target);

}  // namespace headrace::gpu

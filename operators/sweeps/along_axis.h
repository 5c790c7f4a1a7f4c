#pragma once

#include <vector>

#include "kernels/image/recipe.h"
#include "kernels/sweeps/span.h"
#include "operators/sample_context.h"

// Passes along one axis of a tensor of any rank, from which volumes are resized and filtered.
namespace headrace {

// Returns working memory that holds `from` with a border at both ends of an axis.
Tensor with_border(SampleContext& sample, const Tensor& from, int axis, std::int64_t before,
                   std::int64_t after, sweeps::Border border, double fill = 0);

// `to` is shorter along the axis, by one less than the number of weights.
void convolve_along(SampleContext& sample, const Tensor& from, const Tensor& to, int axis,
                    const std::vector<float>& weights);

// The part of an axis that is scaled to the output's extent. It runs backwards for a mirror image.
struct AxisBox {
  int axis = 0;
  double from = 0;
  double to = 0;
};

// Resamples each of those axes. Unlike an image's, values are not rounded between the passes.
void resample_axes(SampleContext& sample, Tensor from, const Tensor& to, std::vector<AxisBox> boxes,
                   Filter filter);

}  // namespace headrace

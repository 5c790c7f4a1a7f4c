#pragma once

#include <array>
#include <span>

#include "kernels/image/image_view.h"
#include "operators/sample_context.h"

namespace headrace {

// Two rows of three, from the output's coordinates to the source's. Pixel centres are at halves.
using AffineMap = std::array<double, 6>;

// Turns counterclockwise about the source's centre, which lands on the target's centre.
AffineMap rotation(double degrees, Extent source, Extent target);

// `fill` is the value outside the source: one number for all channels, or one for each.
void warp(SampleContext& sample, const Tensor& from, const Tensor& to, const AffineMap& map,
          bool is_linear, const std::vector<double>& fill);

}  // namespace headrace

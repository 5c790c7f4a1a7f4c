#pragma once

#include <array>
#include <vector>

#include "kernels/image/recipe.h"
#include "kernels/sweeps/span.h"
#include "operators/sample_context.h"

namespace headrace {

// Three rows of three, from the output's coordinates to the source's. Pixel centres are at halves.
using PlaneMap = std::array<double, 9>;

inline PlaneMap affine_map(double a, double b, double c, double d, double e, double f) {
  return {a, b, c, d, e, f, 0, 0, 1};
}

// From two or three rows of three.
PlaneMap plane_map(const std::vector<double>& rows);

// Throws SampleError if there is none.
PlaneMap inverted(const PlaneMap& map);

// Turns counterclockwise about the source's centre, which lands on the target's centre.
PlaneMap rotation(double degrees, Extent source, Extent target);

// Three rows of three that turn x, y and z about an axis, by the rule of the right hand.
std::array<double, 9> rotation_about(const std::vector<double>& axis, double degrees);

// The least sizes that hold a box of these `sizes` after a turn by `rows`, in the order x, y and z.
// Each is odd or even like the side that lies most along it, so that pixels keep their centres.
std::array<std::int64_t, 3> tight_canvas(const std::array<double, 9>& rows,
                                         std::array<std::int64_t, 3> sizes);
Extent tight_canvas(double degrees, Extent source);

struct WarpStyle {
  FilterKind filter = FilterKind::nearest;  // Any but lanczos.
  sweeps::Border border = sweeps::Border::fill;
  std::vector<double> fill{0};  // One number for all channels, or one for each.
};

void warp(SampleContext& sample, const Tensor& from, const Tensor& to, const PlaneMap& map,
          const WarpStyle& style);

}  // namespace headrace

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/image/recipe.h"

// Resampling makes each output pixel a weighted sum of neighbouring source pixels, which are called
// its taps. They are worked out once for each axis, and both the CPU and the GPU render from them.
//
// For example, halve 8 pixels with the antialiased linear filter. Output pixel 1 has its centre at
// 3.0 in the source, and the filter reaches 2 to either side. So its taps are the pixels 1 to 4,
// with the weights 1/8, 3/8, 3/8 and 1/8. At the border, output pixel 0 has only the pixels 0 to 2,
// and their weights are scaled up to 3/7, 3/7 and 1/7. If a crop keeps only the outputs 1 and 2,
// then `source_begin` is 1, `source_size` is 6, and `first` is {0, 2}.
namespace headrace {

// The weighted source pixels that make each output pixel along one axis.
struct Taps {
  // The source pixels that any tap reads.
  std::int64_t source_begin = 0;
  std::int64_t source_size = 0;

  // For each output pixel, in output order: its first tap, and how many it has.
  std::vector<std::int32_t> first{};  // Counted from `source_begin`.
  std::vector<std::int32_t> count{};
  bool is_flipped = false;  // Then the taps move backwards through the source.

  std::int64_t stride = 0;
  std::vector<double> all_weights{};

  std::int64_t size() const { return std::ssize(first); }
  // The weights of one output pixel's taps, which sum to 1.
  std::span<const double> weights(std::int64_t output) const {
    return std::span(all_weights).subspan(output * stride, count[output]);
  }
};

// Positions and weights agree with Pillow's, borders included. A crop after the resampling only
// leaves out output pixels, and a flip only reverses their order, so neither costs anything.
Taps make_taps(const AxisRecipe& axis, Filter filter);

// The source pixels that the taps read.
inline Region region_of(const Taps& columns, const Taps& rows) {
  return {columns.source_begin, rows.source_begin, columns.source_size, rows.source_size};
}

// What a renderer starts from: the source pixels that a recipe needs, and the taps if it resamples.
struct Sampling {
  struct BothTaps {
    Taps columns;
    Taps rows;
  };

  ImageView source{};  // If there are no taps, this view is already flipped as the recipe says.
  std::optional<BothTaps> taps{};
};

Sampling read_source(const ImageRecipe& recipe, ImageSource& source, BufferPool& pool);

}  // namespace headrace

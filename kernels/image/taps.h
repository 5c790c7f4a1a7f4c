#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/image/recipe.h"

namespace headrace {

// The weighted source pixels that make each output pixel along one axis.
struct Taps {
  // The source pixels that any tap reads.
  std::int64_t source_begin = 0;
  std::int64_t source_size = 0;

  // Per output pixel, in output order.
  std::vector<std::int32_t> first{};  // Counted from `source_begin`.
  std::vector<std::int32_t> count{};

  std::int64_t stride = 0;
  std::vector<double> all_weights{};

  std::int64_t size() const { return std::ssize(first); }
  // They sum to 1.
  std::span<const double> weights(std::int64_t output) const {
    return std::span(all_weights).subspan(output * stride, count[output]);
  }
};

// Positions and weights agree with Pillow's, borders included. A crop after the resampling leaves
// out taps, and a flip reverses them, so neither costs anything.
Taps make_taps(const AxisRecipe& axis, Filter filter);

// What a renderer starts from.
struct Sampling {
  struct BothTaps {
    Taps columns;
    Taps rows;
  };

  ImageView source{};  // Just the pixels that are needed. Without taps, already flipped.
  std::optional<BothTaps> taps{};
};

Sampling read_source(const ImageRecipe& recipe, ImageSource& source, BufferPool& pool);

}  // namespace headrace

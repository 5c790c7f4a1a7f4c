#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "operators/sample_context.h"

namespace headrace {

// Elements of a tensor on either device, which must outlive it. Changing the view moves no data.
struct Strided {
  Strided(const Tensor& tensor);  // Implicit, since it is the same elements.

  Strided window(int axis, std::int64_t begin, std::int64_t size) const;
  Strided reversed(int axis) const;
  // Axis n of the result is axis `order[n]` of this.
  Strided permuted(std::span<const int> order) const;

  std::byte* origin;
  DType dtype;
  Shape shape;
  std::array<std::int64_t, limits::kRank + 1> strides{};  // In elements.
};

// The two have one shape and one element size.
void copy_elements(SampleContext& sample, const Strided& from, const Strided& to);

// `values` are one for all elements, or one for each place along `axis`.
void fill_elements(SampleContext& sample, const Strided& to, std::span<const double> values,
                   int axis = -1);

// Puts `from` in `to` with its first element at `corner`, which may lie outside, and fills the
// rest.
void place_elements(SampleContext& sample, Strided from, const Strided& to,
                    const std::vector<std::int64_t>& corner, std::span<const double> values,
                    int axis = -1);

}  // namespace headrace

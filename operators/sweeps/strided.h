#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "operators/sample_context.h"

namespace headrace {

// A strided view of a tensor on either device. The tensor must outlive it. Cropping, reversing and
// permuting the view move no data, so many operators are just one `copy_elements` between views.
struct Strided {
  Strided(const Tensor& tensor);  // Implicit, so that a tensor can be passed as a view.

  Strided window(int axis, std::int64_t begin, std::int64_t size) const;
  Strided reversed(int axis) const;
  // Axis n of the result is axis `order[n]` of this.
  Strided permuted(std::span<const int> order) const;

  std::byte* origin;
  DType dtype;
  Shape shape;
  std::array<std::int64_t, limits::kRank + 1> strides{};  // In elements.
};

// The two views must have the same shape and the same size of element.
void copy_elements(SampleContext& sample, const Strided& from, const Strided& to);

// Fills `to`. `values` has one number for all elements, or one for each place along `axis`.
void fill_elements(SampleContext& sample, const Strided& to, std::span<const double> values,
                   int axis = -1);

// Copies `from` into `to` so that its first element lands at `corner`, which may lie outside `to`.
// What falls outside is dropped, and the rest of `to` is filled as by `fill_elements`.
void place_elements(SampleContext& sample, Strided from, const Strided& to,
                    const std::vector<std::int64_t>& corner, std::span<const double> values,
                    int axis = -1);

}  // namespace headrace

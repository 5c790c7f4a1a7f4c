#include "operators/sweeps/along_axis.h"

#include <fmt/format.h>

#include <algorithm>

#include "kernels/image/taps.h"
#include "operators/sweeps/strided.h"
#include "operators/sweeps/submit.h"

namespace headrace {
namespace {

sweeps::AlongAxis seen_along(const Tensor& from, const Tensor& to, int axis) {
  return {from.shape()[axis], to.shape()[axis], Strided(from).strides[axis]};
}

template <typename Task>
void submit_along(SampleContext& sample, const Task& task, const Tensor& from, const Tensor& to,
                  std::span<const std::byte> table) {
  const std::int64_t columns = task.to_size * task.inner;
  submit(sample, {task, to.shape().elements() / columns, columns}, from, to, table);
}

void resample_along(SampleContext& sample, const Tensor& from, const Tensor& to, AxisBox box,
                    Filter filter) {
  const sweeps::AlongAxis along = seen_along(from, to, box.axis);
  AxisRecipe recipe{.size = along.from_size};
  recipe.scale_within(box.from, box.to, along.to_size);
  Taps taps = make_taps(recipe, filter);
  for (std::int32_t& first : taps.first) first += static_cast<std::int32_t>(taps.source_begin);
  if (filter.kind == FilterKind::nearest)
    return submit_along(sample, sweeps::Gather{along}, from, to, as_table(taps.first));

  const std::int64_t entries = 2 + taps.stride;
  std::vector<float> table(entries * taps.size());
  for (std::int64_t place = 0; place < taps.size(); ++place) {
    float* own = &table[place * entries];
    own[0] = static_cast<float>(taps.first[place]);
    own[1] = static_cast<float>(taps.count[place]);
    std::ranges::copy(taps.weights(place), own + 2);
  }
  submit_along(sample, sweeps::Resample{along, entries}, from, to, as_table(table));
}

// A float must hold every place exactly.
void check_length(const Shape& shape, int axis) {
  constexpr std::int64_t kLongest = 1 << 24;
  if (shape.elements() == 0) throw SampleError("its input is empty");
  if (shape[axis] > kLongest)
    throw SampleError(fmt::format("axis {} is longer than the limit of {}", axis, kLongest));
}

}  // namespace

Tensor with_border(SampleContext& sample, const Tensor& from, int axis, std::int64_t before,
                   std::int64_t after, sweeps::Border border, double fill) {
  Shape shape = from.shape();
  shape[axis] += before + after;
  check_length(from.shape(), axis);
  Tensor padded = sample.scratch(from.dtype(), shape);
  if (border == sweeps::Border::fill) {
    std::vector<std::int64_t> corner(shape.rank());
    corner[axis] = before;
    place_elements(sample, from, padded, corner, {&fill, 1});
    return padded;
  }
  std::vector<std::int32_t> places(shape[axis]);
  for (std::int64_t place = -before; std::int32_t & shown : places)
    shown = static_cast<std::int32_t>(sweeps::shown_place(place++, from.shape()[axis], border));
  submit_along(sample, sweeps::Gather{seen_along(from, padded, axis)}, from, padded,
               as_table(places));
  return padded;
}

void convolve_along(SampleContext& sample, const Tensor& from, const Tensor& to, int axis,
                    const std::vector<float>& weights) {
  const auto [from_size, to_size, inner] = seen_along(from, to, axis);
  const sweeps::Convolve task{from_size * inner, to_size * inner, inner, std::ssize(weights)};
  submit(sample, {task, to.shape().elements() / task.to_row_stride, task.to_row_stride}, from, to,
         as_table(weights));
}

void resample_axes(SampleContext& sample, Tensor from, const Tensor& to, std::vector<AxisBox> boxes,
                   Filter filter) {
  const auto growth = [&](AxisBox box) {
    return static_cast<double>(to.shape()[box.axis]) / static_cast<double>(from.shape()[box.axis]);
  };
  for (const AxisBox box : boxes) check_length(from.shape(), box.axis);
  std::erase_if(boxes, [&](AxisBox box) {
    return growth(box) == 1 && box.from == 0 && box.to == static_cast<double>(to.shape()[box.axis]);
  });
  if (boxes.empty()) return copy_elements(sample, from, to);
  // The axis that shrinks most goes first, which leaves the least to the later passes.
  std::ranges::stable_sort(boxes, {}, growth);
  for (const AxisBox& box : boxes) {
    Shape shape = from.shape();
    shape[box.axis] = to.shape()[box.axis];
    const DType dtype = filter.kind == FilterKind::nearest ? from.dtype() : DType::float32;
    const Tensor next = &box == &boxes.back() ? to : sample.scratch(dtype, shape);
    resample_along(sample, from, next, box, filter);
    from = next;
  }
}

}  // namespace headrace

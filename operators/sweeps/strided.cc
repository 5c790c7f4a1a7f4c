#include "operators/sweeps/strided.h"

#include <fmt/format.h>

#include <algorithm>

#include "operators/sweeps/submit.h"

namespace headrace {
namespace {

// Finding the start of a row that is shorter than this costs more than copying it. The next axis
// then serves as the columns, if it is longer.
constexpr std::int64_t kShortRow = 8;

// Merges axes that are contiguous in both views, to make the rows as long as possible. For example,
// copying 10 rows of 20 pixels out of a wider RGB image takes 10 rows of 60 columns.
Sweep copy_sweep(const Strided& from, const Strided& to) {
  sweeps::Copy copy;
  for (int axis = to.shape.rank(); axis-- > 0;) {
    const sweeps::Copy::Axis outer{to.shape[axis], from.strides[axis], to.strides[axis]};
    if (outer.extent == 1) continue;
    sweeps::Copy::Axis& inner = copy.axes[std::max(copy.rank - 1, 0)];
    if (copy.rank > 0 && outer.from_stride == inner.from_stride * inner.extent &&
        outer.to_stride == inner.to_stride * inner.extent) {
      inner.extent *= outer.extent;
    } else {
      copy.axes[copy.rank++] = outer;
    }
  }
  if (copy.axes[0].extent < kShortRow && copy.axes[1].extent > copy.axes[0].extent)
    std::swap(copy.axes[0], copy.axes[1]);
  const std::int64_t columns = copy.axes[0].extent;
  return {copy, to.shape.elements() / columns, columns, from.origin, to.origin, to.dtype, to.dtype};
}

}  // namespace

Strided::Strided(const Tensor& tensor)
    : origin(tensor.buffer().get()), dtype(tensor.dtype()), shape(tensor.shape()) {
  if (shape.elements() == 0) return;
  std::int64_t stride = 1;
  for (int axis = shape.rank(); axis-- > 0;)
    strides[axis] = std::exchange(stride, stride * shape[axis]);
}

Strided Strided::window(int axis, std::int64_t begin, std::int64_t size) const {
  Strided part = *this;
  part.shape[axis] = size;
  if (size > 0) part.origin += begin * strides[axis] * size_of(dtype);
  return part;
}

Strided Strided::reversed(int axis) const {
  Strided mirror = window(axis, shape[axis] - 1, shape[axis]);
  mirror.strides[axis] *= -1;
  return mirror;
}

Strided Strided::permuted(std::span<const int> order) const {
  Strided turned = *this;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    turned.shape[axis] = shape[order[axis]];
    turned.strides[axis] = strides[order[axis]];
  }
  return turned;
}

void copy_elements(SampleContext& sample, const Strided& from, const Strided& to) {
  if (to.shape.elements() > 0) submit(sample, copy_sweep(from, to));
}

void fill_elements(SampleContext& sample, const Strided& to, std::span<const double> values,
                   int axis) {
  if (to.shape.elements() == 0) return;
  Strided pattern = to;
  pattern.origin = nullptr;
  pattern.strides = {};
  if (values.size() != 1) {
    const std::int64_t channels = axis < 0 ? 1 : to.shape[axis];
    if (std::ssize(values) != channels)
      throw SampleError(fmt::format("has {} fill values for {} channels", values.size(), channels));
    pattern.strides[axis] = 1;
  }
  submit(sample, copy_sweep(pattern, to), numbers_as(to.dtype, values).bytes());
}

void place_elements(SampleContext& sample, Strided from, const Strided& to,
                    const std::vector<std::int64_t>& corner, std::span<const double> values,
                    int axis) {
  Strided covered = to;
  for (int each = 0; each < to.shape.rank(); ++each) {
    const std::int64_t begin = std::max<std::int64_t>(corner[each], 0);
    const std::int64_t size = std::max<std::int64_t>(
        std::min(corner[each] + from.shape[each], to.shape[each]) - begin, 0);
    from = from.window(each, begin - corner[each], size);
    covered = covered.window(each, begin, size);
  }
  if (covered.shape != to.shape) fill_elements(sample, to, values, axis);
  copy_elements(sample, from, covered);
}

}  // namespace headrace

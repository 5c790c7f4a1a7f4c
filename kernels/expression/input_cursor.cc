#include "kernels/expression/input_cursor.h"

#include <algorithm>
#include <cstring>

namespace headrace {
namespace {

template <std::size_t Bytes>
void gather_elements(const StridedView& view, std::int64_t first, std::int64_t count,
                     std::byte* to) {
  std::array<std::int64_t, limits::kRank> position{};
  std::int64_t offset = view.at(first) - view.origin;
  for (int axis = 0; axis < view.rank; ++axis) {
    position[axis] = first % view.axes[axis].extent;
    first /= view.axes[axis].extent;
  }
  const auto [extent, stride] = view.axes[0];
  while (count > 0) {
    const std::int64_t run = std::min(count, extent - position[0]);
    const std::byte* from = view.origin + offset;
    if (stride == Bytes && run > 4) {
      std::memcpy(to, from, run * Bytes);
    } else {
      for (std::int64_t index = 0; index < run; ++index)
        std::memcpy(to + index * Bytes, from + index * stride, Bytes);
    }
    to += run * Bytes;
    count -= run;
    offset -= std::exchange(position[0], 0) * stride;
    for (int axis = 1; axis < view.rank; ++axis) {
      offset += view.axes[axis].stride_bytes;
      if (++position[axis] < view.axes[axis].extent) break;
      offset -= std::exchange(position[axis], 0) * view.axes[axis].stride_bytes;
    }
  }
}

}  // namespace

const std::byte* InputCursor::read(std::int64_t first, std::int64_t count, DType dtype) {
  const StridedView& view = *view_;
  if (view.rank == 0 || (view.rank == 1 && view.axes[0].stride_bytes == size_of(dtype)))
    return view.at(first);
  std::int64_t period = 1;
  for (int axis = 0; axis + 1 < view.rank; ++axis) period *= view.axes[axis].extent;
  const auto [repeats, stride] = view.axes[view.rank - 1];
  if (stride != 0 || period > kRunLength) {
    gather(first, count, dtype);
    return staging_;
  }
  // The input repeats a short pattern, such as a value per channel. It is gathered only once, and
  // far enough that a whole run can start at any place in its first period.
  if (!std::exchange(holds_pattern_, true))
    gather(0, std::min(period + kRunLength, period * repeats), dtype);
  return staging_ + first % period * size_of(dtype);
}

void InputCursor::gather(std::int64_t first, std::int64_t count, DType dtype) {
  visit_dtype(dtype,
              [&]<typename T>(T) { gather_elements<sizeof(T)>(*view_, first, count, staging_); });
}

}  // namespace headrace

#include "core/batch.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"

namespace headrace {
namespace {

bool follows(const Tensor& earlier, const Tensor& later) {
  const Buffer& first = earlier.buffer();
  const Buffer& second = later.buffer();
  const bool same_owner = !first.owner_before(second) && !second.owner_before(first);
  return same_owner && first.get() + earlier.size_bytes() == second.get();
}

}  // namespace

std::int64_t Batch::size_bytes() const {
  std::int64_t total = 0;
  for (const Sample& sample : samples) total += sample.tensor.size_bytes();
  return total;
}

Tensor Batch::stacked() const {
  if (samples.empty()) throw Error("cannot stack an empty batch");
  const Tensor& first = (*this)[0];
  bool side_by_side = true;
  for (std::size_t index = 1; index < size(); ++index) {
    const Tensor& tensor = (*this)[index];
    if (tensor.shape() != first.shape()) {
      throw Error(fmt::format("cannot stack samples of shapes {} and {}; resize or crop them first",
                              to_string(first.shape()), to_string(tensor.shape())));
    }
    side_by_side = side_by_side && follows((*this)[index - 1], tensor);
  }
  const Shape shape = first.shape().with_outer(std::ssize(samples));
  if (side_by_side) return {first.dtype(), shape, first.buffer()};

  Tensor result = Tensor::zeros(first.dtype(), shape);
  auto cursor = result.mutable_bytes().begin();
  for (const Sample& sample : samples)
    cursor = std::ranges::copy(sample.tensor.bytes(), cursor).out;
  return result;
}

}  // namespace headrace

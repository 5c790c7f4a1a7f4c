#include "core/batch.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"

namespace headrace {

SampleGap::Kind SampleGap::kind_for(FaultOwner owner) {
  if (owner == FaultOwner::sample) return Kind::bad_sample;
  return owner == FaultOwner::machine ? Kind::machine_fault : Kind::fatal;
}

FaultOwner SampleGap::owner() const {
  if (kind == Kind::bad_sample) return FaultOwner::sample;
  return kind == Kind::machine_fault ? FaultOwner::machine : FaultOwner::job;
}

const std::shared_ptr<const SampleGap>& SampleGap::absent() {
  static const auto gap = std::make_shared<const SampleGap>(SampleGap{Kind::absent});
  return gap;
}

std::int64_t Batch::size_bytes() const {
  std::int64_t total = 0;
  for (const Sample& sample : samples) total += sample.tensor.size_bytes();
  return total;
}

bool Batch::lies_side_by_side() const {
  const auto apart = [](const Sample& earlier, const Sample& later) {
    return !later.tensor.follows(earlier.tensor);
  };
  return std::ranges::adjacent_find(samples, apart) == samples.end();
}

Tensor Batch::stacked() const {
  if (samples.empty()) throw Error("cannot stack an empty batch");
  const Tensor& first = (*this)[0];
  for (std::size_t index = 1; index < size(); ++index) {
    const Tensor& tensor = (*this)[index];
    if (tensor.shape() != first.shape()) {
      throw Error(fmt::format("cannot stack samples of shapes {} and {}; resize or crop them first",
                              to_string(first.shape()), to_string(tensor.shape())));
    }
  }
  const Shape shape = first.shape().with_outer(std::ssize(samples));
  if (lies_side_by_side()) return {first.dtype(), shape, first.buffer(), first.device()};

  Tensor result = Tensor::zeros(first.dtype(), shape);
  auto cursor = result.mutable_bytes().begin();
  for (const Sample& sample : samples)
    cursor = std::ranges::copy(sample.tensor.bytes(), cursor).out;
  return result;
}

bool fits(const Batch& batch, const TensorSpec& spec) {
  const auto is_admitted = [&](const Sample& sample) {
    return sample.gap || spec.shape.admits(sample.tensor.shape());
  };
  const bool layouts_agree =
      spec.layout.empty() || batch.spec.layout.empty() || batch.spec.layout == spec.layout;
  return batch.spec.dtype == spec.dtype && layouts_agree &&
         std::ranges::all_of(batch.samples, is_admitted);
}

std::shared_ptr<const SampleGap> gravest_gap(const std::vector<SharedBatch>& batches,
                                             std::size_t index) {
  // Among bad samples, a missing file counts as graver. Other nodes are asked for such a file,
  // which would not happen if another bad sample's gap were reported in its place.
  const auto gravity = [](const SampleGap& gap) { return std::pair(gap.kind, gap.is_unreadable); };
  std::shared_ptr<const SampleGap> gravest;
  for (const SharedBatch& batch : batches) {
    const auto& gap = batch->samples[index].gap;
    if (gap && (!gravest || gravity(*gap) > gravity(*gravest))) gravest = gap;
  }
  return gravest;
}

std::shared_ptr<const SampleGap> gravest_failure(const std::vector<SharedBatch>& batches,
                                                 std::size_t index) {
  auto gap = gravest_gap(batches, index);
  return gap && gap->kind != SampleGap::Kind::absent ? gap : nullptr;
}

}  // namespace headrace

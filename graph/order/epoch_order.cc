// This file defines both DatasetOrder and EpochOrder, so that a new kind of order is implemented in
// one place.

#include "graph/epoch_order.h"

#include "core/hash.h"
#include "core/system/permutation.h"
#include "graph/order/dataset_order.h"

namespace headrace {

DatasetOrder::DatasetOrder(Request request)
    : order_{.shuffle = request.shuffle},
      samples_per_epoch_(request.samples_per_epoch.value_or(request.record_count)) {
  if (!request.samples_per_epoch && request.weights.of_record.empty()) return;
  order_.kind = EpochOrder::Kind::weighted;
  order_.record_count = request.record_count;
  draw_.emplace(request.record_count, samples_per_epoch_, std::move(request.weights));
}

std::int64_t DatasetOrder::record_of(std::uint64_t seed, std::int64_t epoch,
                                     std::int64_t sample_id) const {
  return draw_ ? draw_->record_of(seed, epoch, sample_id) : sample_id;
}

std::string_view EpochOrder::name() const { return kind == Kind::global ? "global" : "weighted"; }

void EpochOrder::find_samples(std::int64_t size, std::int64_t epoch,
                              std::span<std::int64_t> places) const {
  const Permutation permuted(size, {seed, hash64("headrace.order")}, epoch);
  for (std::int64_t& place : places) place = shuffle ? permuted(place % size) : place % size;
}

std::string_view EpochOrder::difference_from(const EpochOrder& other) const {
  if (kind != other.kind) return "sampling: only one has weights or samples_per_epoch";
  if (shuffle != other.shuffle) return "random_shuffle";
  const bool is_random = shuffle || kind == Kind::weighted;
  return is_random && seed != other.seed ? "seed" : "";
}

}  // namespace headrace

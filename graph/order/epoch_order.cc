// This file defines both DatasetOrder and EpochOrder, so that a new kind of order is implemented in
// one place.

#include "graph/epoch_order.h"

#include <algorithm>
#include <array>

#include "core/hash.h"
#include "core/system/permutation.h"
#include "graph/order/dataset_order.h"

namespace headrace {

namespace {

constexpr std::int64_t kBucketsPerPool = 64;

Permutation global_order(std::int64_t size, std::uint64_t seed, std::int64_t epoch) {
  return {size, {seed, hash64("headrace.order")}, epoch};
}

}  // namespace

DatasetOrder::DatasetOrder(Request request)
    : order_{.shuffle = request.shuffle},
      repeats_(request.repeats),
      repeated_samples_(request.samples_per_epoch.value_or(request.record_count * repeats_)),
      samples_per_epoch_((repeated_samples_ + repeats_ - 1) / repeats_),
      lengths_(std::move(request.lengths)),
      bucket_size_(request.bucket_size),
      pool_size_(kBucketsPerPool * bucket_size_) {
  choose_order(std::move(request));
  if (repeats_ == 1) return;
  shuffles_repeats_ = order_.shuffle && order_.kind <= EpochOrder::Kind::weighted;
  order_.kind = EpochOrder::Kind::blocks;
  order_.layout = hash64(
      Hasher().add_number(static_cast<std::int64_t>(order_.layout)).add_number(repeats_).hex());
}

void DatasetOrder::choose_order(Request request) {
  const Weights& weights = request.weights;
  if (request.samples_per_epoch || !weights.of_record.empty() || !weights.runs.empty()) {
    order_.kind = EpochOrder::Kind::weighted;
    order_.record_count = request.record_count;
    draw_.emplace(request.record_count, samples_per_epoch_, std::move(request.weights));
  }
  if (request.shuffle && request.run_length > 1 && request.run_length < samples_per_epoch_) {
    order_.kind = EpochOrder::Kind::blocks;
    order_.layout = static_cast<std::uint64_t>(run_length_ = request.run_length);
    return;
  }
  // One window of all blocks is a shuffle of the whole dataset.
  const std::int64_t block_count = std::ssize(request.blocks.ends);
  if (request.shuffle && request.blocks.window > 0 && request.blocks.window < block_count) {
    order_.kind = EpochOrder::Kind::blocks;
    blocks_ = std::move(request.blocks);
    block_orders_ = std::make_shared<Memo<Key, BlockOrder>>(8);
  }
  if (!lengths_.empty()) {
    order_.kind = EpochOrder::Kind::buckets;
    pools_ = std::make_shared<Memo<Key, std::vector<std::int64_t>>>(64);
    // A pool must not reach into more windows than the reader keeps.
    if (block_orders_) {
      const std::int64_t window_size = samples_per_epoch_ / block_count * blocks_.window;
      pool_size_ = std::clamp<std::int64_t>(window_size / 2 / bucket_size_, 1, kBucketsPerPool) *
                   bucket_size_;
    }
  }
  if (!block_orders_ && !pools_) return;
  order_.layout = hash64(Hasher()
                             .add_bytes(std::as_bytes(std::span(blocks_.ends)))
                             .add_bytes(std::as_bytes(std::span(lengths_)))
                             .add_number(blocks_.window)
                             .add_number(bucket_size_)
                             .hex());
}

// Take 11 records in runs of 3. They are turned by a random amount, say 4, and cut into (4 5 6)
// (7 8 9) (10 0 1) and the rest, 2 3. The runs are shuffled, and the rest stays last, so that runs
// start where batches do. The turn gives each epoch other runs, and another rest.
std::int64_t DatasetOrder::place_in_runs(std::uint64_t seed, std::int64_t epoch,
                                         std::int64_t place) const {
  const RandomKey key{seed, hash64("headrace.runs")};
  const std::int64_t runs = samples_per_epoch_ / run_length_;
  if (place < runs * run_length_)
    place = Permutation(runs, key, epoch)(place / run_length_) * run_length_ + place % run_length_;
  return (place + RandomStream(key, epoch, -1).below(samples_per_epoch_)) % samples_per_epoch_;
}

BlockOrder DatasetOrder::order_blocks(std::uint64_t seed, std::int64_t epoch) const {
  Blocks of_samples = blocks_;
  if (draw_) {
    for (std::int64_t& end : of_samples.ends) end = draw_->samples_before(seed, epoch, end);
  }
  return {of_samples, seed, epoch};
}

std::int64_t DatasetOrder::record_at(std::uint64_t seed, std::int64_t epoch,
                                     std::int64_t place) const {
  if (run_length_ > 1) {
    place = place_in_runs(seed, epoch, place);
  } else if (block_orders_) {
    const auto blocks =
        block_orders_->get({seed, epoch, 0}, [&] { return order_blocks(seed, epoch); });
    place = (*blocks)(place);
  } else if (pools_ && order_.shuffle) {
    place = global_order(samples_per_epoch_, seed, epoch)(place);
  }
  return draw_ ? draw_->record_of(seed, epoch, place) : place;
}

// Say that a pool has records of the lengths 5 1 9 2 7, and a bucket holds two. The first four are
// sorted and cut into (1 2) (5 9), and those buckets are shuffled. The rest, which only an epoch's
// last pool has, stays last, so that the buckets start where batches do.
std::vector<std::int64_t> DatasetOrder::sort_pool(std::uint64_t seed, std::int64_t epoch,
                                                  std::int64_t pool) const {
  std::vector<std::int64_t> sorted(std::min(pool_size_, samples_per_epoch_ - pool * pool_size_));
  for (std::int64_t place = pool * pool_size_; std::int64_t & record : sorted)
    record = record_at(seed, epoch, place++);
  const std::int64_t buckets = std::ssize(sorted) / bucket_size_;
  // A trainer may drop the rest, which therefore must not always hold the longest records.
  std::ranges::stable_sort(std::span(sorted).first(buckets * bucket_size_), {},
                           [&](std::int64_t record) { return lengths_[record]; });
  if (!order_.shuffle || buckets == 0) return sorted;
  const Permutation order(buckets, {seed, hash64("headrace.buckets") + pool}, epoch);
  std::vector<std::int64_t> records = sorted;
  for (std::int64_t bucket = 0; bucket < buckets; ++bucket) {
    std::copy_n(sorted.begin() + order(bucket) * bucket_size_, bucket_size_,
                records.begin() + bucket * bucket_size_);
  }
  return records;
}

std::int64_t DatasetOrder::record_of(std::uint64_t seed, std::int64_t epoch,
                                     std::int64_t sample_id) const {
  sample_id /= repeats_;
  if (shuffles_repeats_) sample_id = global_order(samples_per_epoch_, seed, epoch)(sample_id);
  if (!pools_) return record_at(seed, epoch, sample_id);
  const std::int64_t pool = sample_id / pool_size_;
  return pools_->get({seed, epoch, pool}, [&] { return sort_pool(seed, epoch, pool); })
      ->at(sample_id % pool_size_);
}

std::string_view EpochOrder::name() const {
  return std::array{"global", "weighted", "blocks", "buckets"}.at(static_cast<std::size_t>(kind));
}

void EpochOrder::find_samples(std::int64_t size, std::int64_t epoch,
                              std::span<std::int64_t> places) const {
  const Permutation permuted = global_order(size, seed, epoch);
  const bool permutes = shuffle && kind <= Kind::weighted;
  for (std::int64_t& place : places) place = permutes ? permuted(place % size) : place % size;
}

std::string_view EpochOrder::difference_from(const EpochOrder& other) const {
  if (layout != other.layout)
    return "their blocks or buckets; give `shuffle_window: 0`, and the same `bucket_by`, `repeats` "
           "and "
           "`clips_together`";
  if (kind != other.kind) return "sampling: only one has weights or samples_per_epoch";
  if (shuffle != other.shuffle) return "random_shuffle";
  const bool is_random = shuffle || record_count > 0;
  return is_random && seed != other.seed ? "seed" : "";
}

}  // namespace headrace

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "core/system/memo.h"
#include "graph/epoch_order.h"
#include "graph/order/block_order.h"
#include "graph/order/epoch_draw.h"

namespace headrace {

// Chooses a dataset's EpochOrder, and turns sample ids into records. It stays with the reader,
// while the EpochOrder goes to the consumer. graph/epoch_order.h has an example.
class DatasetOrder {
 public:
  // What the reader has found, and what its arguments ask for.
  struct Request {
    std::int64_t record_count = 0;
    bool shuffle = false;
    std::optional<std::int64_t> samples_per_epoch{};
    Weights weights{};
    Blocks blocks{};  // They count only for a shuffle.
    // If above 1, a shuffle keeps this many neighbouring records together, in place of blocks.
    std::int64_t run_length = 1;
    std::int64_t repeats = 1;  // Each record that is drawn comes this many times in a row.
    // With a length for each record, runs of `bucket_size` samples have similar lengths.
    std::vector<float> lengths{};
    std::int64_t bucket_size = 0;
  };

  DatasetOrder() = default;
  // Throws GraphError unless the weights add up to a positive number.
  explicit DatasetOrder(Request request);

  const EpochOrder& epoch_order() const { return order_; }
  std::int64_t samples_per_epoch() const { return repeated_samples_; }

  // The seed is given here because jobs with different seeds share a reader on a node.
  std::int64_t record_of(std::uint64_t seed, std::int64_t epoch, std::int64_t sample_id) const;

 private:
  using Key = std::tuple<std::uint64_t, std::int64_t, std::int64_t>;  // Seed, epoch, and a number.

  void choose_order(Request request);
  // The record at a place of the order before it is sorted into buckets.
  std::int64_t record_at(std::uint64_t seed, std::int64_t epoch, std::int64_t place) const;
  std::int64_t place_in_runs(std::uint64_t seed, std::int64_t epoch, std::int64_t place) const;
  BlockOrder order_blocks(std::uint64_t seed, std::int64_t epoch) const;
  std::vector<std::int64_t> sort_pool(std::uint64_t seed, std::int64_t epoch,
                                      std::int64_t pool) const;

  EpochOrder order_;
  std::int64_t repeats_ = 1;
  std::int64_t repeated_samples_ = 0;
  std::int64_t samples_per_epoch_ = 0;  // Before they are repeated.
  bool shuffles_repeats_ = false;       // The consumer would have, if nothing were repeated.
  std::optional<EpochDraw> draw_;       // Only for a weighted order.
  Blocks blocks_;
  std::int64_t run_length_ = 1;
  std::vector<float> lengths_;
  std::int64_t bucket_size_ = 0;
  std::int64_t pool_size_ = 0;  // The samples that are sorted together.
  // These only save time. Steps of a few epochs and seeds may be under way at once.
  std::shared_ptr<Memo<Key, BlockOrder>> block_orders_;
  std::shared_ptr<Memo<Key, std::vector<std::int64_t>>> pools_;
};

}  // namespace headrace

#include "graph/order/block_order.h"

#include <algorithm>

#include "core/hash.h"
#include "core/system/permutation.h"

namespace headrace {

BlockOrder::BlockOrder(const Blocks& blocks, std::uint64_t seed, std::int64_t epoch)
    : seed_(seed),
      epoch_(epoch),
      window_count_((std::ssize(blocks.ends) + blocks.window - 1) / blocks.window) {
  const Permutation order(std::ssize(blocks.ends), {seed, hash64("headrace.blocks")}, epoch);
  for (std::int64_t position = 0; position < std::ssize(blocks.ends); ++position) {
    const std::int64_t block = order(position);
    records_.push_back(block == 0 ? 0 : blocks.ends[block - 1]);
    places_.push_back(places_.back() + blocks.ends[block] - records_.back());
  }
}

std::int64_t BlockOrder::operator()(std::int64_t place) const {
  const auto block_at = [&](std::int64_t at) {
    return std::ranges::upper_bound(places_, at) - places_.begin() - 1;
  };
  // Windows differ by at most one block, so that the last mixes as well as the others.
  const std::int64_t blocks = std::ssize(records_);
  const std::int64_t window = ((block_at(place) + 1) * window_count_ - 1) / blocks;
  const std::int64_t first = places_[window * blocks / window_count_];
  const std::int64_t end = places_[(window + 1) * blocks / window_count_];
  const Permutation order(end - first, {seed_, hash64("headrace.window") + window}, epoch_);
  const std::int64_t source = first + order(place - first);
  return records_[block_at(source)] + source - places_[block_at(source)];
}

}  // namespace headrace

#include "graph/sampler.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "core/hash.h"
#include "core/limits.h"
#include "core/permutation.h"

namespace headrace {

Sampler::Sampler(const SamplerOptions& options) : options_(options) {
  const auto [rank, world] = options.shard;
  if (world < 1 || world > limits::kRanks || rank < 0 || rank >= world) {
    throw GraphError(
        fmt::format("shard {}/{} does not exist: ranks count from 0 to one below the "
                    "world size, which is at most {}",
                    rank, world, limits::kRanks));
  }
  if (size() < 1) throw GraphError("the dataset is empty");
}

std::int64_t Sampler::size() const { return options_.dataset_size.value_or(limits::kSamples); }

void Sampler::check_divisible(Position position) const {
  if (!options_.dataset_size) return;
  const std::int64_t world = options_.shard.world;
  const std::int64_t left = size() - position.consumed;
  if (options_.last_batch == LastBatch::drop && size() < step_size()) {
    throw GraphError(
        fmt::format("last_batch 'drop' leaves nothing: a step takes {} samples and "
                    "the dataset has {}; choose 'partial' or 'pad'",
                    step_size(), size()));
  }
  const bool divisible = options_.batch_size == 1 ? left % world == 0 : left >= world;
  if (options_.last_batch == LastBatch::partial && !divisible) {
    throw GraphError(fmt::format(
        "last_batch 'partial' cannot share the {} samples left in epoch {} among {} ranks at batch "
        "size {} without an empty batch; choose 'pad' or 'drop'",
        left, position.epoch, world, options_.batch_size));
  }
}

Position Sampler::settle(Position position) const {
  const std::int64_t smallest_step = options_.last_batch == LastBatch::drop ? step_size() : 1;
  return size() - position.consumed < smallest_step ? Position{position.epoch + 1, 0} : position;
}

Draw Sampler::draw(Position position) const {
  const auto [rank, world] = options_.shard;
  const std::int64_t left = size() - position.consumed;
  std::int64_t taken = std::min(left, step_size());
  std::int64_t count = options_.batch_size;
  std::int64_t first = position.consumed + rank * count;
  if (options_.last_batch == LastBatch::partial) {
    // Holds back enough for every rank to have a sample in the last step.
    if (left > taken && left - taken < world) taken = left - world;
    count = taken / world + (rank < taken % world ? 1 : 0);
    first = position.consumed + rank * (taken / world) + std::min(rank, taken % world);
  }

  Draw draw{.epoch = position.epoch,
            .valid_count = std::clamp<std::int64_t>(size() - first, 0, count),
            .next = settle({position.epoch, position.consumed + taken}),
            .first_place = first};
  const Permutation order(size(), {options_.seed, hash64("headrace.order")}, position.epoch);
  draw.sample_ids.reserve(count);
  for (std::int64_t place = first; place < first + count; ++place) {
    draw.sample_ids.push_back(options_.shuffle ? order(place % size()) : place % size());
  }
  return draw;
}

std::optional<std::int64_t> Sampler::steps_per_epoch() const {
  if (!options_.dataset_size) return std::nullopt;
  return (size() + (options_.last_batch == LastBatch::drop ? 0 : step_size() - 1)) / step_size();
}

std::int64_t Sampler::replacement(std::int64_t epoch, std::int64_t sample_id, int attempt) const {
  if (size() == 1) return sample_id;
  RandomStream stream({options_.seed, hash64("headrace.replacement")}, epoch, sample_id);
  std::int64_t distance = 0;
  for (int draw = 0; draw <= attempt; ++draw) distance = 1 + stream.below(size() - 1);
  return (sample_id + distance) % size();
}

}  // namespace headrace

#include "graph/sampler.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "core/hash.h"
#include "core/limits.h"
#include "core/random.h"

namespace headrace {

Sampler::Sampler(const SamplerOptions& options) : options_(options) {
  const auto [rank, world] = options.share;
  if (world < 1 || world > limits::kRanks || rank < 0 || rank >= world) {
    throw GraphError(
        fmt::format("shard {}/{} does not exist: ranks count from 0 to one below the "
                    "world size, which is at most {}",
                    rank, world, limits::kRanks));
  }
  if (size() < 1) throw GraphError("the dataset is empty");
}

std::int64_t Sampler::size() const { return options_.dataset_size.value_or(limits::kSamples); }

void Sampler::check_divisible() const {
  if (!options_.dataset_size) return;
  const std::int64_t world = options_.share.world;
  if (options_.last_batch == LastBatch::drop && size() < step_size()) {
    throw GraphError(
        fmt::format("last_batch 'drop' leaves nothing: a step takes {} samples and "
                    "the dataset has {}; choose 'partial' or 'pad'",
                    step_size(), size()));
  }
  const bool divisible = options_.batch_size == 1 ? size() % world == 0 : size() >= world;
  if (options_.last_batch == LastBatch::partial && !divisible) {
    throw GraphError(fmt::format(
        "last_batch 'partial' cannot share the {} samples of an epoch among {} ranks at batch "
        "size {} without an empty batch; choose 'pad' or 'drop'",
        size(), world, options_.batch_size));
  }
}

bool Sampler::has_step(Position position, std::int64_t size) const {
  return size - position.consumed >= (options_.last_batch == LastBatch::drop ? step_size() : 1);
}

Position Sampler::settle(Position position) const {
  return has_step(position, size()) ? position : Position{position.epoch + 1, 0};
}

StepSamples Sampler::share_of_step(Position position, std::int64_t size) const {
  const auto [rank, world] = options_.share;
  const std::int64_t left = size - position.consumed;
  std::int64_t taken = std::min(left, step_size());
  std::int64_t count = options_.batch_size;
  std::int64_t first = position.consumed + rank * count;
  if (options_.last_batch == LastBatch::partial) {
    // If the last step would have fewer samples than there are ranks, this step leaves it one for
    // each rank, provided that it keeps one for each too. With 4 ranks, a batch size of 2 and 9
    // samples left, the two steps take 5 and 4 instead of 8 and 1.
    if (left > taken && left - taken < world && left >= 2 * world) taken = left - world;
    count = std::max<std::int64_t>(1, taken / world + (rank < taken % world ? 1 : 0));
    first = position.consumed + rank * (taken / world) + std::min(rank, taken % world);
  }
  StepSamples step{.epoch = position.epoch,
                   .sample_ids = std::vector<std::int64_t>(count),
                   .valid_count = std::clamp<std::int64_t>(size - first, 0, count),
                   .next = {position.epoch, position.consumed + taken},
                   .first_place = first};
  std::iota(step.sample_ids.begin(), step.sample_ids.end(), first);
  return step;
}

StepSamples Sampler::draw(Position position) const {
  StepSamples step = share_of_step(position, size());
  step.next = settle(step.next);
  options_.order.find_samples(size(), position.epoch, step.sample_ids);
  return step;
}

StepSamples Sampler::draw_from_stream(Position position, std::int64_t length) const {
  const Position next_epoch{position.epoch + 1, 0};
  if (!has_step(position, length)) return {.epoch = position.epoch, .next = next_epoch};
  StepSamples step = share_of_step(position, length);
  const std::int64_t left = length - position.consumed;
  // Only a short step ends the epoch. A full one may be delivered before the stream's end is known,
  // so its `next` must not depend on whether more samples follow.
  if (left < step_size()) step.next = next_epoch;
  // A stream cannot go back to its start for padding, so padding repeats the samples of this step.
  for (std::int64_t& id : step.sample_ids) id = position.consumed + (id - position.consumed) % left;
  return step;
}

std::optional<std::int64_t> Sampler::steps_per_epoch() const {
  if (!options_.dataset_size) return std::nullopt;
  return (size() + (options_.last_batch == LastBatch::drop ? 0 : step_size() - 1)) / step_size();
}

std::int64_t Sampler::replacement(std::int64_t epoch, std::int64_t sample_id, int attempt) const {
  if (size() == 1) return sample_id;
  RandomStream stream({options_.order.seed, hash64("headrace.replacement")}, epoch, sample_id);
  std::int64_t distance = 0;
  for (int draw = 0; draw <= attempt; ++draw) distance = 1 + stream.below(size() - 1);
  return (sample_id + distance) % size();
}

}  // namespace headrace

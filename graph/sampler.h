#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/epoch_order.h"

namespace headrace {

// What to do when an epoch does not end on a full step.
enum class LastBatch : std::uint8_t {
  partial,  // Smaller batches. A rank for which nothing is left gets one sample of padding.
  pad,      // Full batches, filled with repeats that count as invalid.
  drop,     // Leave the remainder out.
};

struct RankShare {
  std::int64_t rank = 0;
  std::int64_t world = 1;
};

// How far the whole job has come: the same on every rank, and for any batch size.
struct Position {
  std::int64_t epoch = 0;
  std::int64_t consumed = 0;  // Places in this epoch's order that all ranks together have used.

  auto operator<=>(const Position&) const = default;
};

// One rank's share of one step.
struct StepSamples {
  std::int64_t epoch = 0;
  std::vector<std::int64_t> sample_ids{};
  std::int64_t valid_count = 0;  // The samples after these are padding.
  Position next{};
  std::int64_t first_place = 0;  // The place of its first sample in the epoch's order.

  bool operator==(const StepSamples&) const = default;
};

struct SamplerOptions {
  std::optional<std::int64_t> dataset_size{};  // Without one, an epoch never ends.
  EpochOrder order{};  // Its seed also chooses the replacements for bad samples.
  std::int64_t batch_size = 1;
  RankShare share{};
  LastBatch last_batch = LastBatch::partial;
};

// Says which samples make up each step. It has no state: a Position is all that a job remembers.
class Sampler {
 public:
  // Throws GraphError for options out of range.
  explicit Sampler(const SamplerOptions& options);

  // Throws GraphError, naming the setting to choose, unless every rank can take the same number of
  // steps in a whole epoch, with samples of its own in each.
  void check_divisible() const;

  // `position`, or the start of the next epoch if no step is left in this one.
  Position settle(Position position) const;
  // The step that starts at a settled `position`.
  StepSamples draw(Position position) const;
  // The same for a stream whose epoch has `length` samples. Past the last step, it is empty.
  StepSamples draw_from_stream(Position position, std::int64_t length) const;

  // The steps that each rank takes in a whole epoch. Nothing if the dataset has no size.
  std::optional<std::int64_t> steps_per_epoch() const;

  // Another sample to take the place of a bad one. It depends on neither batch size nor ranks.
  std::int64_t replacement(std::int64_t epoch, std::int64_t sample_id, int attempt) const;

  const SamplerOptions& options() const { return options_; }

 private:
  std::int64_t step_size() const { return options_.batch_size * options_.share.world; }
  std::int64_t size() const;
  bool has_step(Position position, std::int64_t size) const;
  // This rank's share of the step at `position`, before the epoch's order is applied. So
  // `sample_ids` still holds places, which lie past `size` for padding, and `next` is not settled.
  StepSamples share_of_step(Position position, std::int64_t size) const;

  SamplerOptions options_;
};

}  // namespace headrace

#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <vector>

#include "engine/job/job.h"
#include "engine/step_result.h"
#include "operators/step.h"

namespace headrace {

// A step as the consumer receives it.
struct Delivery {
  StepResult result{};  // Empty if every sample was skipped.
  std::vector<PassedOver> passed_over{};
  Position next{};
  std::vector<Batch> effects{};        // The plan's results after its outputs.
  std::vector<std::int64_t> places{};  // Of each valid sample, in the epoch's order.
  // Its room in the budget stays taken until these are done.
  std::vector<SharedEvent> device_work{};
  // The step's memory counts toward the budget for as long as this is held.
  std::shared_ptr<MemoryAccount> account{};
  std::exception_ptr error{};  // If set, the job ends here.
  // An earlier run delivered it. It was computed again only to complete a shard.
  bool is_for_writers_only = false;
  std::int64_t seek_count = 0;  // Of the seeks before it. The coordinator fills it in.
};

// Collects the results of one step and applies the error policy, which can take further rounds.
//
// Say that the step is samples 4, 5, 6 and 7, that 5 is bad, and that its replacement is 9. The
// second round is then just sample 9. But if an operator mixes the batch, all results of the first
// round are void, and the second is 4, 9, 6 and 7, or 4, 6 and 7 under `skip`. So such an operator
// has always seen exactly the samples that are delivered.
class PendingStep {
 public:
  PendingStep(const Job& job, std::int64_t order, StepSamples draw);

  // The step to send to the operators.
  SharedStep start_round(std::int64_t step_id);
  // Returns whether the round is now complete.
  bool receive(const Step& step, std::size_t result, SharedBatch batch);

  std::int64_t order() const { return order_; }
  const StepSamples& draw() const { return draw_; }
  bool is_done() const { return open_places_.empty(); }
  // The first of its samples that a stream did not have.
  std::optional<std::int64_t> stream_end() const { return stream_end_; }
  Delivery take_delivery();

 private:
  struct Place {
    std::int64_t sample_id = 0;
    int replacements = 0;  // Tried so far.
    bool is_dropped = false;
    bool is_valid = false;
  };

  void finish_round();
  // Takes a sample of this round that did not fail.
  void accept(std::size_t index, std::size_t place);
  // Applies the error policy, which drops the place or gives it another sample.
  void handle_gap(const SampleGap& gap, std::size_t place);
  void replace(std::size_t place, const SampleGap& gap);
  // With several ranks, a step that loses all its samples keeps one place, as padding.
  void keep_ranks_in_step(const SampleGap& gap);

  const Job* job_;
  std::int64_t order_;
  StepSamples draw_;
  Delivery delivery_;
  std::vector<Place> places_;
  std::vector<std::size_t> open_places_;
  std::vector<Batch> results_;  // Of all rounds together, by place.
  std::vector<SharedBatch> received_;
  std::size_t missing_ = 0;
  std::optional<std::int64_t> stream_end_;
};

}  // namespace headrace

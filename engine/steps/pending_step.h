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
  // Where the stream goes on after this step. It becomes the position of the checkpoint.
  Position next{};
  // The results of the plan that are not outputs, such as the bytes that a writer must store.
  std::vector<Batch> effects{};
  std::vector<std::int64_t> places{};  // The place of each valid sample in the epoch's order.
  // GPU work that may still be running. The step is not released until all of it is done.
  std::vector<SharedEvent> device_work{};
  // The step's memory counts toward the budget for as long as this is held.
  std::shared_ptr<MemoryAccount> account{};
  std::exception_ptr error{};  // If set, the job ends here.
  // An earlier run delivered it. It was computed again only to complete a shard.
  bool is_for_writers_only = false;
  // How many seeks came before this step. The coordinator fills it in.
  std::int64_t seek_count = 0;
};

// Collects the results of one step and applies the error policy. A step is computed in rounds. The
// first round has all its samples, and only bad samples lead to further rounds.
//
// Say that the step is samples 4, 5, 6 and 7, that 5 is bad, and that its replacement is 9. The
// second round is then just sample 9. But if an operator mixes the batch, all results of the first
// round are void, and the second is 4, 9, 6 and 7, or 4, 6 and 7 under `skip`. So such an operator
// has always seen exactly the samples that are delivered.
class PendingStep {
 public:
  PendingStep(const Job& job, std::int64_t order, StepSamples draw);

  // Returns the next round, as a Step to send to the operators.
  SharedStep start_round(std::int64_t step_id);
  // Takes one of the round's results. Returns whether that was the last one missing.
  bool receive(const Step& step, std::size_t result, SharedBatch batch);

  std::int64_t order() const { return order_; }
  const StepSamples& draw() const { return draw_; }
  bool is_done() const { return open_places_.empty(); }
  // If a streaming source ended within this step, the id of the first sample that it did not have.
  std::optional<std::int64_t> stream_end() const { return stream_end_; }
  Delivery take_delivery();

 private:
  // One slot of the batch. It keeps its index through all rounds, while its sample may be replaced.
  struct Place {
    std::int64_t sample_id = 0;
    int replacements = 0;  // How many have been tried so far.
    bool is_dropped = false;
    bool is_valid = false;
  };

  void finish_round();
  // Stores sample `index` of this round, which did not fail, at its `place` in the results.
  void accept(std::size_t index, std::size_t place);
  // Applies the error policy, which drops the place or gives it another sample.
  void handle_gap(const SampleGap& gap, std::size_t place);
  void replace(std::size_t place, const SampleGap& gap);
  // All ranks must take the same number of steps, and an empty step is never given to the consumer.
  // So a step that has lost all its samples gets one other sample, as padding.
  void keep_ranks_in_step(const SampleGap& gap);

  const Job* job_;
  std::int64_t order_;
  StepSamples draw_;
  Delivery delivery_;
  std::vector<Place> places_;
  // The places that the running round computes, or else the next round.
  std::vector<std::size_t> open_places_;
  std::vector<Batch> results_;  // What all rounds have given so far, indexed by place.
  std::vector<SharedBatch> received_;
  std::size_t missing_ = 0;
  std::optional<std::int64_t> stream_end_;
};

}  // namespace headrace

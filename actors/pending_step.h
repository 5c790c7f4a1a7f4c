#pragma once

#include <cstdint>
#include <exception>
#include <vector>

#include "actors/job.h"
#include "actors/step_result.h"
#include "operators/step.h"

namespace headrace {

// A step as the consumer receives it.
struct Delivery {
  StepResult result{};  // Empty if every sample was skipped.
  std::vector<PassedOver> passed_over{};
  Position next{};
  std::vector<Batch> effects{};        // The plan's results after its outputs.
  std::vector<std::int64_t> places{};  // Of each valid sample, in the epoch's order.
  std::vector<SharedEvent>
      device_work{};           // Its room in the budget stays taken until these are done.
  std::exception_ptr error{};  // If set, the job ends here.
};

// Collects the results of one step and applies the error policy. Replacing takes further rounds,
// each for just the places that are still bad.
class PendingStep {
 public:
  PendingStep(const Job& job, std::int64_t order, Draw draw);

  // The step to send to the operators.
  SharedStep start_round(std::int64_t step_id);
  // Returns whether the round is now complete.
  bool receive(std::size_t result, SharedBatch batch);

  bool is_done() const { return open_places_.empty(); }
  bool ended_stream() const { return ended_stream_; }
  Delivery take_delivery();

 private:
  void finish_round();
  // Takes a sample of this round that did not fail.
  void accept(std::size_t index, std::size_t place);
  // Returns whether the place needs another round.
  bool handle_mark(const SampleMark& mark, std::size_t place);

  const Job* job_;
  std::int64_t order_;
  Draw draw_;
  Delivery delivery_;
  std::vector<std::size_t> open_places_;
  std::vector<bool> dropped_;
  std::vector<Batch> results_;  // Of all rounds together.
  std::vector<SharedBatch> received_;
  std::size_t missing_ = 0;
  int round_ = 0;
  bool ended_stream_ = false;
};

}  // namespace headrace

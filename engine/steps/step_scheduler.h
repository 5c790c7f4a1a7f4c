#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>

#include "engine/job/job.h"
#include "engine/steps/error_budget.h"
#include "engine/steps/pending_step.h"

namespace headrace {

// Decides which steps to start, so that they fit the memory budget, and delivers the finished ones
// in the stream's order. It has no threads and does no I/O. The coordinator drives it, or DebugRun
// in debug mode.
//
// Take one epoch of 10 samples in batches of 4, a plan with one result, a `memory_budget_bytes`
// with room for two steps, and the error policy `replace`. The steps are A (samples 0 to 3), B (4
// to 7) and C (8 and 9), and sample 5 is bad. Each row is one event, and what the driver then gets:
//
//   Event         `deliver`  `issue`
//   the start     -          A        B must wait, since nobody knows yet how large a step is.
//   receive(A)    A          B        C must wait, since A keeps its room until it is released.
//   release()     -          C        The consumer has taken A.
//   receive(C)    -          -        C is done, but may not overtake B.
//   receive(B)    -          -        `receive` returns B', a round that computes 5's replacement.
//   receive(B')   B, C       -        After two more calls of `release`, `is_finished` is true.
//
// The driver has two duties. It must pass every result of every step that it sent to `receive`,
// even after a seek. And after each call of `receive`, `release`, `seek` or `want`, it must call
// `deliver` until that gives nothing, and then `issue` until that does too.
class StepScheduler {
 public:
  explicit StepScheduler(const Job& job);

  // The next step to send to the operators, or null if there is no room or no more to do.
  SharedStep issue();
  // Takes the batch that `step` gave for Plan::results[result]. If the step now needs a further
  // round, that is returned, and the driver must send it like any step. Otherwise returns null.
  SharedStep receive(const Step& step, std::size_t result, SharedBatch batch);
  // Returns the next step of the stream if it is done. The step keeps its room in the budget until
  // the driver calls `release`, which it does once the consumer has taken the step.
  std::optional<Delivery> deliver();
  void release() { --held_count_; }

  // Drops all steps and goes on from `start`. Steps that were delivered lose their room too, so the
  // driver must not release them afterwards.
  void seek(const RunStart& start);
  // Says that the consumer asks for the steps of `epoch`. See RunOptions::waits_for_each_epoch.
  void want(std::int64_t epoch) { wanted_epoch_ = epoch; }

  bool is_working() const { return !pending_.empty(); }
  bool is_finished() const { return failed_ || (held_count_ == 0 && !has_more()); }

 private:
  // A step that was sent to the operators, and whose results have not all come back.
  struct Round {
    SharedStep step;
    std::size_t missing_results = 0;
  };

  bool has_more() const;
  bool has_room() const;
  StepSamples draw_at(Position position) const;
  SharedStep start_round(PendingStep& pending);
  // The length of a streaming source is unknown until its end is met, so steps are issued as if it
  // had no end. If the end is now known and changes the first pending step, this returns the
  // samples that the step should have had.
  std::optional<StepSamples> correct_front();
  // Returns the delivery of the first pending step, which is done. Returns nothing if the end of a
  // streaming source has changed that step's samples, so that it must be issued again.
  std::optional<Delivery> take_front();
  // Drops the pending steps after the first `kept`, and goes on from `position`.
  void abandon(std::size_t kept, Position position);

  const Job* job_;
  std::int64_t budget_bytes_;
  std::int64_t least_steps_;
  std::int64_t most_steps_;
  ErrorBudget errors_;

  // Where the consumer's stream starts. Earlier steps are computed only to complete a shard.
  Position first_delivered_;
  Position front_;     // Where the first pending step must start.
  Position position_;  // Where the next step to issue starts.
  // Set once the end of a streaming source has changed a step. `consumed` is that epoch's length.
  std::optional<Position> stream_end_;
  bool must_rewind_ = false;
  std::int64_t wanted_epoch_ = -1;

  std::deque<PendingStep> pending_;  // Issued and not yet delivered, oldest first.
  std::int64_t next_order_ = 0;
  std::int64_t next_step_id_ = 0;
  std::map<std::int64_t, Round> rounds_;  // By the step's id.
  // The rounds of dropped steps that are still under way. Nothing is issued until they are back.
  std::int64_t abandoned_rounds_ = 0;
  std::int64_t counted_steps_ = 0;  // Those that count toward RunOptions::steps.
  std::int64_t held_count_ = 0;     // Issued and not yet released.
  // The estimate of a step's memory. It rises at once to the size of a larger round, and otherwise
  // falls by a sixteenth with each round. It is unknown until the first round has ended.
  std::optional<std::int64_t> step_bytes_;
  bool failed_ = false;
};

}  // namespace headrace

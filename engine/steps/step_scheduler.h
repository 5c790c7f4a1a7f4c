#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>

#include "engine/job/job.h"
#include "engine/steps/error_budget.h"
#include "engine/steps/pending_step.h"

namespace headrace {

// The steps between the sampler and the consumer: which to start, within the byte budget, and
// which to deliver, in order. A state machine without threads or I/O.
//
// Whoever drives it must hand every result of every step that it sent to `receive`, and after each
// call of `receive`, `release`, `seek` or `want` take all that `deliver` and then `issue` give.
class StepScheduler {
 public:
  explicit StepScheduler(const Job& job);

  // The next step to send to the operators, or null if there is no room or no more to do.
  SharedStep issue();
  // Takes one of the plan's results. Returns a further round of that step to send, or null.
  SharedStep receive(const Step& step, std::size_t result, SharedBatch batch);
  // The next step of the stream, if it is ready. Its room stays taken until `release`.
  std::optional<Delivery> deliver();
  void release() { --held_count_; }

  // Drops all steps, also those that were delivered and not released, and starts anew.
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
  // The steps of a stream are issued as if it had no end. This gives what the first pending step
  // should have been, if the end has turned out to change it.
  std::optional<StepSamples> correct_front();
  // Nothing if the first pending step was wrong, and must be issued again.
  std::optional<Delivery> take_front();
  // Drops the pending steps after the first `kept`, and goes on from `position`.
  void abandon(std::size_t kept, Position position);

  const Job* job_;
  std::int64_t budget_bytes_;
  std::int64_t least_steps_;
  std::int64_t most_steps_;
  ErrorBudget errors_;

  Position first_delivered_;            // The steps before it go only to the writers.
  Position front_;                      // Where the first pending step must start.
  Position position_;                   // Where the next step to issue starts.
  std::optional<Position> stream_end_;  // Its epoch and its length.
  bool must_rewind_ = false;
  std::int64_t wanted_epoch_ = -1;

  std::deque<PendingStep> pending_;  // By order.
  std::int64_t next_order_ = 0;
  std::int64_t next_step_id_ = 0;
  std::map<std::int64_t, Round> rounds_;    // By the step's id.
  std::int64_t abandoned_rounds_ = 0;       // Nothing is issued until they are back.
  std::int64_t counted_steps_ = 0;          // Toward the limit on steps.
  std::int64_t held_count_ = 0;             // Issued and not yet released.
  std::optional<std::int64_t> step_bytes_;  // A slowly fading maximum; unknown until a step ends.
  bool failed_ = false;
};

}  // namespace headrace

#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "actors/error_budget.h"
#include "actors/job.h"
#include "actors/pending_step.h"

namespace headrace {

// The steps between the sampler and the consumer: which to start, within the byte budget, and
// which to deliver, in order. A state machine without threads or I/O.
class StepWindow {
 public:
  explicit StepWindow(const Job& job);

  // The next step to send to the operators, or null if there is no room or no more to do.
  SharedStep issue();
  // Takes one of the plan's results. Returns a step of replacements to send, or null.
  SharedStep receive(const Step& step, std::size_t result, SharedBatch batch);
  // The next step of the stream, if it is ready. Its room stays taken until `release`.
  std::optional<Delivery> deliver();
  void release() { --held_count_; }

  bool is_working() const { return !pending_.empty(); }
  bool is_finished() const { return failed_ || (held_count_ == 0 && !has_more()); }

 private:
  bool has_more() const;
  bool has_room() const;

  const Job* job_;
  std::int64_t budget_bytes_;
  std::int64_t least_steps_;
  std::int64_t most_steps_;
  ErrorBudget errors_;

  Position position_;
  std::deque<PendingStep> pending_;
  std::int64_t first_order_ = 0;  // Of the front of `pending_`.
  std::int64_t next_step_id_ = 0;
  std::int64_t counted_steps_ = 0;          // Toward the limit on steps.
  std::int64_t held_count_ = 0;             // Issued and not yet released.
  std::optional<std::int64_t> step_bytes_;  // A slowly fading maximum; unknown until a step ends.
  bool failed_ = false;
};

}  // namespace headrace

#pragma once

#include <cstdint>

#include "engine/job/job.h"
#include "engine/steps/pending_step.h"

namespace headrace {

// Stops a job whose data is mostly bad. It sees deliveries in stream order, so it stops at the
// same step however the work was scheduled.
class ErrorBudget {
 public:
  ErrorBudget(const Job& job, Position start);

  // Throws SampleError past the budget, or at the end of a whole epoch that gave nothing.
  void charge(const Delivery& delivery);

 private:
  std::int64_t limit_;
  std::int64_t epoch_;
  std::int64_t bad_count_ = 0;
  bool gave_samples_;  // In this epoch, perhaps in an earlier run.
  std::string last_message_;
};

}  // namespace headrace

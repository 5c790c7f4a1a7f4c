#pragma once

#include <cstdint>

#include "engine/job/job.h"
#include "engine/steps/pending_step.h"

namespace headrace {

// Stops a job that meets too many bad samples in one epoch. It sees deliveries in the stream's
// order, so it stops the job at the same step however the work was scheduled.
class ErrorBudget {
 public:
  ErrorBudget(const Job& job, Position start);

  // Counts the bad samples of `delivery`. Throws SampleError if its epoch now has too many, or if
  // it ends an epoch that gave no sample at all.
  void charge(const Delivery& delivery);

 private:
  std::int64_t limit_;
  std::int64_t epoch_;
  std::int64_t bad_count_ = 0;
  // Whether this epoch has given a sample. One that is resumed midway is taken to have done so.
  bool gave_samples_;
  std::string last_message_;
};

}  // namespace headrace

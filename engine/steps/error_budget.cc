#include "engine/steps/error_budget.h"

#include <fmt/format.h>

#include <algorithm>

namespace headrace {

ErrorBudget::ErrorBudget(const Job& job, Position start)
    : limit_(job.options().max_errors.value_or(
          std::max<std::int64_t>(100, job.start().job.dataset_size / 100))),
      epoch_(start.epoch),
      gave_samples_(start.consumed > 0 || job.options().is_audit) {}

void ErrorBudget::charge(const Delivery& delivery) {
  for (const PassedOver& sample : delivery.passed_over) {
    last_message_ = sample.message;
    if (++bad_count_ > limit_) {
      throw SampleError(fmt::format(
          "epoch {} has more bad samples than the budget of {} (--max-errors); the last: {}",
          epoch_, limit_, last_message_));
    }
  }
  gave_samples_ = gave_samples_ || delivery.result.size() > 0;
  if (delivery.next.epoch == epoch_) return;
  if (!gave_samples_) {
    throw SampleError(fmt::format("epoch {} gave no samples{}", epoch_,
                                  bad_count_ > 0 ? "; the last bad one: " + last_message_ : ""));
  }
  epoch_ = delivery.next.epoch;
  bad_count_ = 0;
  gave_samples_ = false;
}

}  // namespace headrace

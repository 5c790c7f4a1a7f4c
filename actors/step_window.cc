#include "actors/step_window.h"

#include <algorithm>

#include "core/machine.h"

namespace headrace {
namespace {

constexpr std::int64_t kBudgetBytesPerThread = 32 << 20;
constexpr std::int64_t kLeastDefaultBudgetBytes = 96 << 20;
constexpr std::int64_t kLeastDefaultGpuBudgetBytes = 1 << 30;
constexpr std::int64_t kDefaultClusterBudgetBytes = std::int64_t{2} << 30;
// Enough small steps to keep every thread and actor busy; more would only use memory.
constexpr std::int64_t kStepsPerThread = 4;
constexpr std::int64_t kLeastStepLimit = 32;

// With a single step, threads would idle at the end of each. A server needs a head start too.
std::int64_t least_steps(const Job& job) {
  if (job.options().memory_budget_bytes) return 1;
  return job.waits_for_storage() ? 4 : 2;
}

// Leaves most of a container's or an allocation's memory to the training program.
std::int64_t affordable(std::int64_t bytes) {
  static const std::int64_t most = available_memory_bytes() / 4;
  return std::min(bytes, most);
}

std::int64_t default_budget(const Job& job) {
  return affordable(std::max(job.gpu() ? kLeastDefaultGpuBudgetBytes : kLeastDefaultBudgetBytes,
                             kBudgetBytesPerThread * thread_count(job.options())));
}

}  // namespace

StepWindow::StepWindow(const Job& job)
    : job_(&job),
      budget_bytes_(job.options().memory_budget_bytes.value_or(default_budget(job))),
      least_steps_(least_steps(job)),
      most_steps_(std::max(kLeastStepLimit, kStepsPerThread * thread_count(job.options()))),
      errors_(job),
      position_(job.start().position) {}

bool StepWindow::has_more() const {
  const RunOptions& options = job_->options();
  return position_.epoch < options.epochs.value_or(INT64_MAX) &&
         counted_steps_ < options.steps.value_or(INT64_MAX);
}

bool StepWindow::has_room() const {
  if (held_count_ < least_steps_) return true;
  if (!step_bytes_) return false;
  const std::int64_t bytes = (held_count_ + 1) * *step_bytes_;
  // Twice what the nodes hold, so that fast ones go on while the stream waits for a slow one.
  if (held_count_ < 2 * job_->remote_capacity()) {
    return bytes <= job_->options().memory_budget_bytes.value_or(
                        std::max(budget_bytes_, affordable(kDefaultClusterBudgetBytes)));
  }
  return held_count_ < most_steps_ && bytes <= budget_bytes_;
}

SharedStep StepWindow::issue() {
  if (failed_ || !has_more() || !has_room()) return nullptr;
  Draw draw = job_->sampler().draw(position_);
  position_ = draw.next;
  ++counted_steps_;
  ++held_count_;
  const std::int64_t order = first_order_ + std::ssize(pending_);
  return pending_.emplace_back(*job_, order, std::move(draw)).start_round(next_step_id_++);
}

SharedStep StepWindow::receive(const Step& step, std::size_t result, SharedBatch batch) {
  PendingStep& pending = pending_[step.order - first_order_];
  const auto bookkeeping_bytes =
      static_cast<std::int64_t>(batch->size() * sizeof(Sample) * job_->plan().stages.size());
  if (!pending.receive(result, std::move(batch))) return nullptr;
  const std::int64_t faded = step_bytes_.value_or(0) - step_bytes_.value_or(0) / 16;
  step_bytes_ = std::max(faded, step.bytes_allocated + bookkeeping_bytes);
  if (pending.ended_stream()) position_ = std::max(position_, Position{step.epoch + 1, 0});
  return pending.is_done() ? nullptr : pending.start_round(next_step_id_++);
}

std::optional<Delivery> StepWindow::deliver() {
  if (failed_ || pending_.empty() || !pending_.front().is_done()) return std::nullopt;
  Delivery delivery = pending_.front().take_delivery();
  if (pending_.front().ended_stream() && delivery.result.size() == 0) --counted_steps_;
  pending_.pop_front();
  ++first_order_;
  try {
    if (!delivery.error) errors_.charge(delivery);
  } catch (const SampleError&) {
    delivery = {.error = std::current_exception()};
  }
  failed_ = delivery.error != nullptr;
  return delivery;
}

}  // namespace headrace

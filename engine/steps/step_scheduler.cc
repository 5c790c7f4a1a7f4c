#include "engine/steps/step_scheduler.h"

#include <algorithm>

#include "core/system/machine.h"
#include "engine/job/stream_buffer.h"

namespace headrace {
namespace {

constexpr std::int64_t kBudgetBytesPerThread = 32 << 20;
constexpr std::int64_t kLeastDefaultBudgetBytes = 96 << 20;
constexpr std::int64_t kLeastDefaultGpuBudgetBytes = 1 << 30;
constexpr std::int64_t kDefaultClusterBudgetBytes = std::int64_t{2} << 30;
// However small steps are, their number is limited too. This many keep every thread and actor busy,
// and more would only use memory.
constexpr std::int64_t kStepsPerThread = 4;
constexpr std::int64_t kLeastStepLimit = 32;

// The number of steps that are allowed whatever their size. With only one, threads would idle at
// the end of each step, and reads from a server must start earlier still. But a budget that the
// user has set comes before speed.
std::int64_t least_steps(const Job& job) {
  if (job.options().memory_budget_bytes) return 1;
  return std::max(job.waits_for_storage() ? 4 : 2, job.steps_at_once());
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

StepScheduler::StepScheduler(const Job& job)
    : job_(&job),
      budget_bytes_(job.options().memory_budget_bytes.value_or(default_budget(job))),
      least_steps_(least_steps(job)),
      most_steps_(std::max(kLeastStepLimit, kStepsPerThread * thread_count(job.options()))),
      errors_(job, job.start().position),
      first_delivered_(job.start().position),
      front_(job.first_computed()),
      position_(front_) {}

void StepScheduler::seek(const RunStart& start) {
  abandon(0, start.first_computed);
  front_ = start.first_computed;
  first_delivered_ = start.checkpoint.position;
  errors_ = ErrorBudget(*job_, first_delivered_);
  stream_end_.reset();
  must_rewind_ = true;
  wanted_epoch_ = -1;
  counted_steps_ = held_count_ = 0;
  failed_ = false;
}

void StepScheduler::abandon(std::size_t kept, Position position) {
  // The kept steps are done, so every round that is out belongs to a dropped one.
  abandoned_rounds_ = std::ssize(rounds_);
  for (const auto& [id, round] : rounds_) round.step->is_abandoned = true;
  const auto dropped = static_cast<std::int64_t>(pending_.size() - kept);
  counted_steps_ -= dropped;
  held_count_ -= dropped;
  while (pending_.size() > kept) pending_.pop_back();
  position_ = position;
}

bool StepScheduler::has_more() const {
  const RunOptions& options = job_->options();
  return position_.epoch < options.epochs.value_or(INT64_MAX) &&
         counted_steps_ < options.steps.value_or(INT64_MAX);
}

bool StepScheduler::has_room() const {
  if (held_count_ < least_steps_) return true;
  if (!step_bytes_) return false;
  const std::int64_t bytes = (held_count_ + 1) * *step_bytes_;
  // With nodes, a larger budget applies to up to twice as many steps as they can hold. Then fast
  // nodes still get work while the stream waits for the step of a slow one.
  if (held_count_ < 2 * job_->remote_capacity()) {
    return bytes <= job_->options().memory_budget_bytes.value_or(
                        std::max(budget_bytes_, affordable(kDefaultClusterBudgetBytes)));
  }
  return held_count_ < most_steps_ && bytes <= budget_bytes_;
}

StepSamples StepScheduler::draw_at(Position position) const {
  const Sampler& sampler = job_->sampler();
  if (stream_end_ && stream_end_->epoch == position.epoch) {
    StepSamples draw = sampler.draw_from_stream(position, stream_end_->consumed);
    if (!draw.sample_ids.empty()) return draw;
  }
  StepSamples draw = sampler.draw(position);
  if (position >= first_delivered_ || draw.next <= first_delivered_) return draw;
  // This step is computed only to complete a shard, but reaches into the consumer's stream. Cut it
  // short, so that the next starts exactly where the consumer resumes. A job with writers has only
  // one rank, so the step's samples are consecutive places.
  draw.valid_count = first_delivered_.consumed - position.consumed;
  draw.sample_ids.resize(draw.valid_count);
  draw.next = first_delivered_;
  return draw;
}

SharedStep StepScheduler::issue() {
  if (failed_ || abandoned_rounds_ > 0 || !has_more() || !has_room()) return nullptr;
  if (job_->options().waits_for_each_epoch && position_.epoch > wanted_epoch_) return nullptr;
  if (std::exchange(must_rewind_, false)) job_->streams().rewind(position_);
  StepSamples draw = draw_at(position_);
  if (position_ >= first_delivered_) ++counted_steps_;
  position_ = draw.next;
  ++held_count_;
  return start_round(pending_.emplace_back(*job_, next_order_++, std::move(draw)));
}

SharedStep StepScheduler::start_round(PendingStep& pending) {
  SharedStep step = pending.start_round(next_step_id_++);
  rounds_[step->id] = {step, job_->plan().results.size()};
  return step;
}

SharedStep StepScheduler::receive(const Step& step, std::size_t result, SharedBatch batch) {
  const auto round = rounds_.find(step.id);
  const SharedStep alive = round->second.step;
  if (--round->second.missing_results == 0) rounds_.erase(round);
  if (abandoned_rounds_ > 0) {
    abandoned_rounds_ = std::ssize(rounds_);
    return nullptr;
  }
  PendingStep& pending = *std::ranges::lower_bound(pending_, step.order, {}, &PendingStep::order);
  const auto bookkeeping_bytes =
      static_cast<std::int64_t>(batch->size() * sizeof(Sample) * job_->plan().stages.size());
  if (!pending.receive(step, result, std::move(batch))) return nullptr;
  const std::int64_t faded = step_bytes_.value_or(0) - step_bytes_.value_or(0) / 16;
  step_bytes_ = std::max(faded, step.bytes_allocated + bookkeeping_bytes);
  return pending.is_done() ? nullptr : start_round(pending);
}

std::optional<StepSamples> StepScheduler::correct_front() {
  if (job_->sampler().options().dataset_size) return std::nullopt;
  std::optional<std::int64_t> length = job_->streams().length(front_.epoch);
  if (!length) length = pending_.front().stream_end();
  if (!length) return std::nullopt;
  StepSamples right = job_->sampler().draw_from_stream(front_, *length);
  if (right == pending_.front().draw()) return std::nullopt;
  // From here on `draw_at` knows the end, and moves on to the next epoch there. If it knew sooner,
  // the source would be read in the next epoch while steps past the end were still to be dropped.
  stream_end_ = {front_.epoch, *length};
  return right;
}

std::optional<Delivery> StepScheduler::take_front() {
  Delivery delivery = pending_.front().take_delivery();
  const std::optional<StepSamples> right = correct_front();
  if (!right) return delivery;
  // With one rank and `partial`, the right step is the issued one without the samples past the end,
  // so its delivery can be used. Otherwise the step is issued again, unless it has no samples left.
  const bool stands =
      job_->options().shard.world == 1 && job_->options().last_batch == LastBatch::partial;
  if (!stands && !right->sample_ids.empty()) {
    abandon(0, front_);
    return std::nullopt;
  }
  abandon(1, right->next);
  if (!stands) delivery = {.result = {.epoch = right->epoch}};
  if (right->sample_ids.empty()) --counted_steps_;
  delivery.next = right->next;
  return delivery;
}

std::optional<Delivery> StepScheduler::deliver() {
  if (failed_ || pending_.empty() || !pending_.front().is_done()) return std::nullopt;
  std::optional<Delivery> delivery = take_front();
  if (!delivery) return std::nullopt;
  pending_.pop_front();
  delivery->is_for_writers_only = front_ < first_delivered_;
  try {
    if (!delivery->error && !delivery->is_for_writers_only) errors_.charge(*delivery);
  } catch (const SampleError&) {
    delivery = {.error = std::current_exception()};
  }
  failed_ = delivery->error != nullptr;
  if (failed_) {
    abandon(0, front_);
  } else {
    front_ = delivery->next;
    job_->streams().release(front_);
  }
  return delivery;
}

}  // namespace headrace

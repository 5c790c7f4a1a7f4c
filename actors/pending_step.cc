#include "actors/pending_step.h"

#include <fmt/format.h>

#include <numeric>

namespace headrace {
namespace {

constexpr int kReplacementAttempts = 100;

template <typename T>
void erase_dropped(std::vector<T>& items, const std::vector<bool>& dropped) {
  std::vector<T> kept;
  for (std::size_t index = 0; index < items.size(); ++index) {
    if (!dropped[index]) kept.push_back(std::move(items[index]));
  }
  items = std::move(kept);
}

}  // namespace

PendingStep::PendingStep(const Job& job, std::int64_t order, Draw draw)
    : job_(&job),
      order_(order),
      draw_(std::move(draw)),
      delivery_{.result = {draw_.epoch, draw_.sample_ids, draw_.valid_count}, .next = draw_.next},
      open_places_(draw_.sample_ids.size()),
      dropped_(draw_.sample_ids.size()) {
  std::iota(open_places_.begin(), open_places_.end(), 0);
}

SharedStep PendingStep::start_round(std::int64_t step_id) {
  auto step = std::make_shared<Step>();
  step->id = step_id;
  step->order = order_;
  step->epoch = draw_.epoch;
  for (const std::size_t place : open_places_) {
    std::int64_t& id = delivery_.result.sample_ids[place];
    if (round_ > 0)
      id = job_->sampler().replacement(draw_.epoch, draw_.sample_ids[place], round_ - 1);
    step->sample_ids.push_back(id);
  }
  missing_ = job_->plan().results.size();
  received_.resize(missing_);
  return step;
}

bool PendingStep::receive(std::size_t result, SharedBatch batch) {
  received_[result] = std::move(batch);
  if (--missing_ > 0) return false;
  try {
    finish_round();
  } catch (const Error&) {
    delivery_ = {.error = std::current_exception()};
    open_places_.clear();
  }
  received_.clear();
  ++round_;
  return true;
}

void PendingStep::finish_round() {
  for (std::size_t result = 0; result < received_.size(); ++result) {
    if (round_ == 0) results_.push_back(*received_[result]);
    for (const SharedEvent& event : received_[result]->ready) {
      delivery_.device_work.push_back(event);
      if (round_ > 0) results_[result].ready.push_back(event);
    }
  }
  const std::vector<std::size_t> places = std::exchange(open_places_, {});
  for (std::size_t index = 0; index < places.size(); ++index) {
    const std::size_t place = places[index];
    if (ended_stream_) {
      dropped_[place] = true;
    } else if (const auto mark = gravest_failure(received_, index)) {
      if (handle_mark(*mark, place)) open_places_.push_back(place);
    } else {
      accept(index, place);
    }
  }
}

void PendingStep::accept(std::size_t index, std::size_t place) {
  const Plan& plan = job_->plan();
  for (std::size_t result = 0; result < results_.size(); ++result) {
    const Sample& sample = received_[result]->samples[index];
    if (round_ > 0) results_[result].samples[place] = sample;
    if (!sample.is_absent()) continue;
    const BoundNode& source = plan.nodes[plan.results[result].node];
    if (result >= plan.outputs.size() && !source.schema->writes_shards) continue;
    throw Error(
        fmt::format("{}: has no value for sample {}, which took the other side of a split; merge "
                    "the two sides first",
                    source.node.describe(), delivery_.result.sample_ids[place]));
  }
}

bool PendingStep::handle_mark(const SampleMark& mark, std::size_t place) {
  const std::int64_t id = draw_.sample_ids[place];
  if (mark.kind == SampleMark::Kind::fatal) throw Error(mark.message);
  if (mark.kind == SampleMark::Kind::end_of_stream) {
    if (job_->sampler().options().dataset_size)
      throw Error(mark.message + " before the dataset did");
    ended_stream_ = true;
    dropped_[place] = true;
    delivery_.next = {draw_.epoch + 1, 0};
    return false;
  }
  const OnError policy = job_->options().on_error;
  if (policy == OnError::fail) {
    throw SampleError(mark.message + " (to go on, set --on-error to skip or replace)");
  }
  if (round_ == kReplacementAttempts) {
    throw SampleError(
        fmt::format("found no good sample to replace sample {} in {} tries; the last: {}", id,
                    round_, mark.message));
  }
  // Bad padding and bad replacements are reported when their own turn comes.
  if (round_ == 0 && std::cmp_less(place, draw_.valid_count))
    delivery_.passed_over.push_back({id, mark.message});
  dropped_[place] = policy == OnError::skip;
  return policy == OnError::replace;
}

Delivery PendingStep::take_delivery() {
  if (delivery_.error) return std::move(delivery_);
  StepResult& result = delivery_.result;
  for (std::int64_t index = 0; index < draw_.valid_count; ++index) {
    if (!dropped_[index]) delivery_.places.push_back(draw_.first_place + index);
  }
  result.valid_count = std::ssize(delivery_.places);
  if (std::ranges::count(dropped_, true) > 0) {
    erase_dropped(result.sample_ids, dropped_);
    for (Batch& batch : results_) erase_dropped(batch.samples, dropped_);
  }
  auto batch = std::make_move_iterator(results_.begin());
  for (const GraphOutput& output : job_->plan().outputs)
    result.outputs.push_back({output.name, *batch++});
  delivery_.effects.assign(batch, std::make_move_iterator(results_.end()));
  return std::move(delivery_);
}

}  // namespace headrace

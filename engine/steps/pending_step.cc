#include "engine/steps/pending_step.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace headrace {
namespace {

constexpr int kReplacementAttempts = 100;

}  // namespace

PendingStep::PendingStep(const Job& job, std::int64_t order, StepSamples draw)
    : job_(&job), order_(order), draw_(std::move(draw)), open_places_(draw_.sample_ids.size()) {
  places_.reserve(draw_.sample_ids.size());
  for (const std::int64_t id : draw_.sample_ids)
    places_.push_back({.sample_id = id, .is_valid = std::ssize(places_) < draw_.valid_count});
  std::iota(open_places_.begin(), open_places_.end(), 0);
}

SharedStep PendingStep::start_round(std::int64_t step_id) {
  auto step = std::make_shared<Step>();
  step->id = step_id;
  step->order = order_;
  step->epoch = draw_.epoch;
  for (const std::size_t place : open_places_) step->sample_ids.push_back(places_[place].sample_id);
  missing_ = job_->plan().results.size();
  received_.resize(missing_);
  return step;
}

bool PendingStep::receive(const Step& step, std::size_t result, SharedBatch batch) {
  delivery_.account = step.account;
  received_[result] = std::move(batch);
  if (--missing_ > 0) return false;
  try {
    finish_round();
  } catch (const Error&) {
    delivery_ = {.error = std::current_exception()};
    open_places_.clear();
  }
  received_.clear();
  return true;
}

void PendingStep::finish_round() {
  results_.resize(received_.size());
  for (std::size_t result = 0; result < received_.size(); ++result) {
    results_[result].spec = received_[result]->spec;
    results_[result].samples.resize(places_.size());
    for (const SharedEvent& event : received_[result]->ready) {
      delivery_.device_work.push_back(event);
      results_[result].ready.push_back(event);
    }
  }
  std::shared_ptr<const SampleGap> last_bad;
  const std::vector<std::size_t> places = std::exchange(open_places_, {});
  for (std::size_t index = 0; index < places.size(); ++index) {
    const std::size_t place = places[index];
    if (stream_end_ && places_[place].sample_id >= *stream_end_) {
      places_[place].is_dropped = true;
    } else if (const auto gap = gravest_failure(received_, index)) {
      handle_gap(*gap, place);
      if (gap->kind == SampleGap::Kind::bad_sample) last_bad = gap;
    } else {
      accept(index, place);
    }
  }
  if (!last_bad) return;
  if (job_->options().shard.world > 1 && std::ranges::all_of(places_, &Place::is_dropped))
    keep_ranks_in_step(*last_bad);
  if (!job_->mixes_batch()) return;
  results_.assign(results_.size(), {});
  open_places_.clear();
  for (std::size_t place = 0; place < places_.size(); ++place) {
    if (!places_[place].is_dropped) open_places_.push_back(place);
  }
}

void PendingStep::accept(std::size_t index, std::size_t place) {
  const Plan& plan = job_->plan();
  for (std::size_t result = 0; result < results_.size(); ++result) {
    const Sample& sample = results_[result].samples[place] = received_[result]->samples[index];
    if (!sample.is_absent()) continue;
    const BoundNode& source = plan.vertices[plan.results[result].vertex];
    if (result >= plan.outputs.size() && !source.schema->writes_shards) continue;
    throw Error(
        fmt::format("{}: has no value for sample {}, which took the other side of a split; merge "
                    "the two sides first",
                    source.vertex.describe(), places_[place].sample_id));
  }
}

void PendingStep::handle_gap(const SampleGap& gap, std::size_t place) {
  Place& state = places_[place];
  if (gap.kind == SampleGap::Kind::end_of_stream) {
    if (job_->sampler().options().dataset_size)
      throw Error(gap.message + " before the dataset did");
    stream_end_ = state.sample_id;
    state.is_dropped = true;
    return;
  }
  if (gap.kind == SampleGap::Kind::machine_fault) throw MachineError(gap.message);
  if (gap.kind != SampleGap::Kind::bad_sample) throw Error(gap.message);
  const OnError policy = job_->options().on_error;
  if (policy == OnError::fail)
    throw SampleError(gap.message + " (to go on, set --on-error to skip or replace)");
  // A sample that serves as padding or as a replacement also has a place of its own in the epoch.
  // If it is bad, it is reported there and not here.
  if (state.is_valid && state.replacements == 0)
    delivery_.passed_over.push_back({state.sample_id, gap.message});
  if (policy == OnError::skip) {
    state.is_dropped = true;
  } else {
    replace(place, gap);
  }
}

void PendingStep::replace(std::size_t place, const SampleGap& gap) {
  Place& state = places_[place];
  const std::int64_t id = draw_.sample_ids[place];
  if (state.replacements == kReplacementAttempts) {
    throw SampleError(
        fmt::format("found no good sample to replace sample {} in {} tries; the last: {}", id,
                    state.replacements, gap.message));
  }
  state.sample_id = job_->sampler().replacement(draw_.epoch, id, state.replacements++);
  open_places_.push_back(place);
}

void PendingStep::keep_ranks_in_step(const SampleGap& gap) {
  if (!job_->sampler().options().dataset_size) {
    throw SampleError(
        "every sample of this rank's step is bad, and a stream has no other to keep the ranks in "
        "step; the last: " +
        gap.message);
  }
  places_.front().is_dropped = false;
  places_.front().is_valid = false;
  replace(0, gap);
}

Delivery PendingStep::take_delivery() {
  if (delivery_.error) return std::move(delivery_);
  delivery_.next = draw_.next;
  StepResult& result = delivery_.result;
  result.epoch = draw_.epoch;
  for (std::size_t place = 0; place < places_.size(); ++place) {
    const Place& state = places_[place];
    if (state.is_dropped) continue;
    const std::size_t index = result.sample_ids.size();
    result.sample_ids.push_back(state.sample_id);
    for (Batch& batch : results_) std::swap(batch.samples[index], batch.samples[place]);
    if (!state.is_valid) continue;
    delivery_.places.push_back(draw_.first_place + static_cast<std::int64_t>(place));
    if (state.replacements > 0) result.replacements.push_back(index);
  }
  result.valid_count = std::ssize(delivery_.places);
  for (Batch& batch : results_) batch.samples.resize(result.size());
  auto batch = std::make_move_iterator(results_.begin());
  for (const GraphOutput& output : job_->plan().outputs)
    result.outputs.push_back({output.name, *batch++});
  delivery_.effects.assign(batch, std::make_move_iterator(results_.end()));
  return std::move(delivery_);
}

}  // namespace headrace

#include "net/dispatch/remote_step.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace headrace::net {
namespace {

bool is_graver(const SampleGap& gap, const SampleGap& other) {
  return std::pair(gap.kind, gap.is_unreadable) > std::pair(other.kind, other.is_unreadable);
}

}  // namespace

const SampleGap* Computed::find(SampleGap::Kind kind) const {
  for (const auto& failure : failures) {
    if (failure && failure->kind == kind) return failure.get();
  }
  return nullptr;
}

RemoteStep::RemoteStep(const PartRequest& part, std::shared_ptr<StageWork> work,
                       std::function<void()> done)
    : part_(&part), work_(std::move(work)), done_(std::move(done)) {
  for (const TensorSpec& spec : part.fetch_specs)
    work_->outputs.push_back({spec, std::vector<Sample>(size())});
}

Places RemoteStep::all_places() const {
  Places places(size());
  std::iota(places.begin(), places.end(), 0);
  return places;
}

Run RemoteStep::request(std::uint64_t handle, const Places& places) const {
  const Step& step = *work_->step;
  Run run{.handle = handle,
          .step_id = step.id,
          .epoch = step.epoch,
          .fetches = part_->fetches,
          .is_excerpt = std::ssize(places) < size()};
  for (const std::int64_t place : places) run.sample_ids.push_back(step.sample_ids[place]);
  for (std::size_t index = 0; index < part_->feeds.size(); ++index) {
    const Batch& input = *work_->inputs[index];
    Batch& fed = run.feeds.emplace_back(NamedBatch{part_->feeds[index], {input.spec}}).batch;
    for (const std::int64_t place : places) fed.samples.push_back(input.samples[place]);
  }
  return run;
}

Computed RemoteStep::read(Body answer, Places places) const {
  if (const auto* refusal = std::get_if<Refusal>(&answer)) throw Error(refusal->text);
  auto* result = std::get_if<Result>(&answer);
  if (result == nullptr) throw Error("its answer is of the wrong kind");
  Computed computed{.places = std::move(places)};
  for (std::size_t output = 0; output < part_->fetches.size(); ++output) {
    const TensorSpec& spec = part_->fetch_specs[output];
    const auto fetched = std::ranges::find(result->fetches, fetch_name(output), &NamedBatch::name);
    if (result->step_id != work_->step->id || fetched == result->fetches.end() ||
        fetched->batch.size() != computed.places.size() || !fits(fetched->batch, spec)) {
      throw Error(fmt::format("its '{}' is not the {} that was planned", fetch_name(output),
                              to_string(spec)));
    }
    computed.fetches.push_back(std::move(fetched->batch));
  }
  // A node gives a failed sample the same gap in every fetch, so it is enough to look at the first.
  for (std::size_t index = 0; index < computed.places.size(); ++index) {
    const Sample& sample = computed.fetches.front().samples[index];
    const auto fed = gravest_gap(work_->inputs, computed.places[index]);
    const bool is_new = sample.gap && !sample.is_absent() && (!fed || is_graver(*sample.gap, *fed));
    computed.failures.push_back(is_new ? sample.gap : nullptr);
  }
  return computed;
}

void RemoteStep::deliver(const Computed& whole, const std::string& node) {
  for (std::size_t output = 0; output < whole.fetches.size(); ++output) {
    work_->step->bytes_allocated += whole.fetches[output].size_bytes();
    work_->outputs[output].samples = whole.fetches[output].samples;
  }
  for (std::int64_t place = 0; place < size(); ++place) {
    if (const Sample& first = work_->outputs.front().samples[place];
        !first.gap || first.is_absent())
      continue;
    auto gap = gravest_gap(work_->inputs, place);
    if (whole.failures[place]) {
      SampleGap named = *whole.failures[place];
      named.message = fmt::format("node {}: {}", node, named.message);
      gap = std::make_shared<const SampleGap>(std::move(named));
    }
    for (Batch& batch : work_->outputs) batch.samples[place].gap = gap;
  }
  done_();
}

void RemoteStep::fail(SampleGap::Kind kind, const std::string& reason) {
  const auto gap =
      std::make_shared<const SampleGap>(SampleGap{kind, part_->subject + ": " + reason});
  for (Batch& batch : work_->outputs) {
    for (Sample& sample : batch.samples) sample.gap = gap;
  }
  done_();
}

std::string RemoteStep::describe_sample(std::int64_t place, const std::string* origin) const {
  std::string name = origin != nullptr ? *origin : "";
  for (const SharedBatch& input : work_->inputs) {
    if (const auto& fed = input->samples[place].origin; fed && name.empty()) name = *fed;
  }
  const std::int64_t id = work_->step->sample_ids[place];
  return name.empty() ? fmt::format("sample {}", id) : fmt::format("{} (sample {})", name, id);
}

std::string RemoteStep::describe() const {
  return fmt::format("the step of epoch {} that starts with {}", work_->step->epoch,
                     describe_sample(0));
}

}  // namespace headrace::net

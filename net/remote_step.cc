#include "net/remote_step.h"

#include <fmt/format.h>

#include <algorithm>

namespace headrace::net {

RemoteStep::RemoteStep(const PartRequest& part, std::shared_ptr<StageWork> work,
                       std::function<void()> done)
    : part_(&part), work_(std::move(work)), done_(std::move(done)) {
  for (const TensorSpec& spec : part.fetch_specs)
    work_->outputs.push_back({spec, std::vector<Sample>(size())});
}

Run RemoteStep::request(std::uint64_t handle, std::optional<std::int64_t> sample) const {
  const Step& step = *work_->step;
  Run run{handle,     step.id,
          step.epoch, sample ? std::vector{sample_id(*sample)} : step.sample_ids,
          {},         part_->fetches};
  for (std::size_t index = 0; index < part_->feeds.size(); ++index) {
    const Batch& input = *work_->inputs[index];
    run.feeds.push_back(
        {part_->feeds[index], sample ? Batch{input.spec, {input.samples[*sample]}} : input});
  }
  return run;
}

void RemoteStep::accept(const Body& answer, std::optional<std::int64_t> sample,
                        const std::string& node) {
  try {
    if (const auto* refusal = std::get_if<Refusal>(&answer)) throw Error(refusal->text);
    if (!std::holds_alternative<Result>(answer)) throw Error("its answer is of the wrong kind");
    if (!has_failed_) take(std::get<Result>(answer), sample.value_or(0), sample ? 1 : size(), node);
  } catch (const Error& error) {
    fail(fmt::format("node {}: {}", node, error.what()));
  }
}

void RemoteStep::take(const Result& result, std::int64_t first, std::int64_t count,
                      const std::string& node) {
  for (std::size_t output = 0; output < part_->fetches.size(); ++output) {
    const std::string& name = part_->fetches[output];
    const auto fetched = std::ranges::find(result.fetches, name, &NamedBatch::name);
    Batch& batch = work_->outputs[output];
    if (result.step_id != work_->step->id || fetched == result.fetches.end() ||
        std::ssize(fetched->batch) != count || !fits(fetched->batch, batch.spec)) {
      throw Error(
          fmt::format("its '{}' is not the {} that was planned; does it run another release?", name,
                      to_string(batch.spec)));
    }
    work_->step->bytes_allocated += fetched->batch.size_bytes();
    for (std::int64_t index = 0; index < count; ++index) {
      Sample& sample = batch.samples[first + index] = fetched->batch.samples[index];
      if (!sample.mark || sample.is_absent()) continue;
      const auto own = gravest_mark(work_->inputs, first + index);
      sample.mark =
          own && own->kind >= sample.mark->kind
              ? own
              : std::make_shared<const SampleMark>(SampleMark{
                    sample.mark->kind, fmt::format("node {}: {}", node, sample.mark->message)});
    }
  }
}

std::string RemoteStep::describe_sample(std::int64_t sample) const {
  std::string name = probe_name_;
  for (const SharedBatch& input : work_->inputs) {
    if (const auto& origin = input->samples[sample].origin; origin && name.empty()) name = *origin;
  }
  return name.empty() ? fmt::format("sample {}", sample_id(sample))
                      : fmt::format("{} (sample {})", name, sample_id(sample));
}

void RemoteStep::fail(const std::string& reason) {
  has_failed_ = true;
  const auto mark = std::make_shared<const SampleMark>(
      SampleMark{SampleMark::Kind::fatal, part_->subject + ": " + reason});
  for (Batch& batch : work_->outputs) {
    for (Sample& sample : batch.samples) sample.mark = mark;
  }
}

}  // namespace headrace::net

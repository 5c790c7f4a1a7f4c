#include "actors/node/step_request.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/system/text.h"
#include "graph/passes/partition.h"

namespace headrace {
namespace {

using Cause = net::Refusal::Cause;

// Returns the index in `known` of each name in `given`. Throws RefusalError unless `given` has each
// known name exactly once.
std::vector<std::size_t> match(const char* kind, Cause wrong_count,
                               const std::vector<std::string>& given,
                               const std::vector<std::string>& known) {
  if (given.size() != known.size()) {
    throw net::RefusalError(wrong_count, fmt::format("the {} count is {}, but the graph's is {}",
                                                     kind, given.size(), known.size()));
  }
  std::vector<std::size_t> places;
  std::set<std::size_t> seen;
  for (const std::string& name : given) {
    places.push_back(std::ranges::find(known, name) - known.begin());
    if (places.back() == known.size())
      throw net::RefusalError(Cause::unknown_name, fmt::format("the graph has no {} '{}'{}", kind,
                                                               name, suggestion(name, known)));
    if (!seen.insert(places.back()).second)
      throw net::RefusalError(Cause::repeated_name,
                              fmt::format("{} '{}' is named twice", kind, name));
  }
  return places;
}

SharedStep make_step(const Job& job, net::Run& run) {
  const std::int64_t end = job.sampler().options().dataset_size.value_or(limits::kSamples);
  if (run.sample_ids.empty() || std::ssize(run.sample_ids) > limits::kBatchSize) {
    throw net::RefusalError(Cause::over_limit, fmt::format("a step must have from 1 to {} samples",
                                                           limits::kBatchSize));
  }
  for (const std::int64_t id : run.sample_ids) {
    if (id < 0 || id >= end)
      throw net::RefusalError(Cause::bad_request,
                              fmt::format("there is no sample {}; the dataset has {}", id, end));
  }
  auto step = std::make_shared<Step>();
  // A step's id must be unique in its job, but a client may send the same id twice.
  static std::atomic<std::int64_t> last_id = 0;
  step->id = ++last_id;
  step->order = run.is_excerpt ? 0 : step->id;
  step->epoch = run.epoch;
  step->sample_ids = std::move(run.sample_ids);
  return step;
}

}  // namespace

StepRequest::StepRequest(const Job& job, net::Run run)
    : client_step_id(run.step_id), is_excerpt(run.is_excerpt), step(make_step(job, run)) {
  std::vector<std::size_t> feed_stages;
  std::vector<std::string> known;
  for (std::size_t stage = 0; stage < job.plan().stages.size(); ++stage) {
    const Vertex& vertex = job.runner(stage).head().vertex;
    if (job.runner(stage).head().role() != Role::feed) continue;
    feed_stages.push_back(stage);
    known.push_back(vertex.name);
  }
  std::vector<std::string> given;
  given.reserve(run.feeds.size());
  for (const NamedBatch& feed : run.feeds) given.push_back(feed.name);
  const std::vector<std::size_t> places = match("feed", Cause::feed_count, given, known);
  for (std::size_t index = 0; index < places.size(); ++index) {
    auto& [name, batch] = run.feeds[index];
    const std::size_t stage = feed_stages[places[index]];
    const TensorSpec& spec = job.runner(stage).head().outputs[0];
    if (batch.size() != step->sample_ids.size()) {
      throw net::RefusalError(Cause::bad_request,
                              fmt::format("feed '{}' has {} samples, and the step {}", name,
                                          batch.size(), step->sample_ids.size()));
    }
    if (!fits(batch, spec))
      throw net::RefusalError(Cause::wrong_type,
                              fmt::format("feed '{}' must be {}, not {}", name, to_string(spec),
                                          to_string(batch.spec)));
    batch.spec = spec;
    feed_bytes += batch.size_bytes();
    feeds[stage] = std::make_shared<const Batch>(std::move(batch));
  }
  known.clear();
  for (const GraphOutput& output : job.plan().outputs) known.push_back(output.name);
  fetches = match("fetch", Cause::fetch_count, run.fetches, known);
}

net::Result StepRequest::answer(const Job& job, const std::vector<SharedBatch>& results) const {
  net::Result result{.step_id = client_step_id,
                     .step_bytes = std::max<std::int64_t>(1, step->bytes_allocated + feed_bytes),
                     .nested_steps = job.remote_capacity()};
  for (const std::size_t output : fetches)
    result.fetches.push_back({job.plan().outputs[output].name, *results[output]});
  for (std::size_t index = 0; index < step->sample_ids.size(); ++index) {
    const auto gap = gravest_failure(results, index);
    if (!gap) continue;
    for (NamedBatch& fetch : result.fetches) fetch.batch.samples[index].gap = gap;
  }
  return result;
}

}  // namespace headrace

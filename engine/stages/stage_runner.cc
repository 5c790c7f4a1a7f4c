#include "engine/stages/stage_runner.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/system/secrets.h"
#include "engine/stages/running_step.h"
#include "graph/build/image_layout.h"
#include "operators/image/image_operator.h"

namespace headrace {
namespace {

constexpr std::int64_t kTrivialBytes = 16 << 10;
constexpr std::size_t kTrivialSamples = 256;

// Takes over the first origin and the gravest gap of the inputs. Returns whether it has one.
// A merge always has an input that is absent, so there only the predicate's absence counts.
bool inherit(StageWork& work, std::size_t index, bool is_merge) {
  Sample& first = work.outputs.front().samples[index];
  for (const SharedBatch& input : work.inputs) {
    if (!first.origin) first.origin = input->samples[index].origin;
  }
  if (!first.gap) first.gap = gravest_gap(work.inputs, index);
  if (is_merge && first.is_absent()) first.gap = work.inputs.back()->samples[index].gap;
  for (std::size_t output = 1; output < work.outputs.size(); ++output) {
    work.outputs[output].samples[index].origin = first.origin;
    work.outputs[output].samples[index].gap = first.gap;
  }
  return first.gap != nullptr;
}

const char* reason_of(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of memory" : error.what();
}

}  // namespace

StageRunner::StageRunner(const Plan& plan, const Stage& stage, const Registry& registry,
                         const Resources& resources)
    : stage_(&stage) {
  int next_input = 0;
  for (const int index : stage.vertices) {
    const BoundNode& node = plan.vertices[index];
    VertexWiring wiring{.node = &node,
                        .first_source = wirings_.empty() ? 0 : next_input - 1,
                        .source_count = static_cast<int>(node.vertex.sources().size())};
    next_input = wiring.first_source + wiring.source_count;
    const auto decision =
        std::ranges::find(stage.outputs, Port{index, static_cast<int>(node.outputs.size())});
    if (node.schema->shares_decision && decision != stage.outputs.end()) {
      wiring.decision_output = static_cast<int>(decision - stage.outputs.begin());
    }
    label_ += (wirings_.empty() ? "" : " + ") + node.vertex.name;
    wirings_.push_back(wiring);
    operators_.push_back(registry.create(node, resources));
    if (stage.vertices.size() == 1) break;
    fused_.push_back(operators_.back()->as_image_operator());
    if (fused_.back() == nullptr) {
      throw GraphError(node.vertex.describe() + ": has a fusion role but is not an ImageOperator");
    }
  }
  for (const Port port : stage.outputs) output_specs_.push_back(plan.spec_of(port));
  is_split_ = head().role() == Role::split;
  is_merge_ = head().role() == Role::merge;
  for (const TensorSpec& spec : output_specs_) {
    if (spec.shape.is_fixed() && !is_split_)
      fixed_sample_bytes_ += blaming(label_, [&] { return checked_bytes(spec.dtype, spec.shape); });
  }
}

void StageRunner::run_step(const std::shared_ptr<StageWork>& work,
                           std::shared_ptr<const SampleSpreader> spreader,
                           const StepDone& done) const {
  try {
    if (!fused_.empty()) return spreader->run(work, nullptr, done);
    if (work->step->is_abandoned) throw Error("its step was abandoned");
    operators_.front()->run_step({work, head(), std::move(spreader)}, done);
  } catch (const std::exception& error) {
    make_places(*work);
    for (std::size_t index = 0; index < work->step->sample_ids.size(); ++index) {
      if (!inherit(*work, index, is_merge_)) fail(*work, index, 0, error);
    }
    done();
  }
}

void StageRunner::make_places(StageWork& work) const {
  work.outputs.clear();
  work.outputs.reserve(output_specs_.size());
  for (const TensorSpec& spec : output_specs_)
    work.outputs.push_back({spec, std::vector<Sample>(work.step->sample_ids.size())});
}

void StageRunner::prepare(StageWork& work) const {
  make_places(work);
  if (is_split_) {
    for (Batch& batch : work.outputs) batch.ready = work.inputs.front()->ready;
    return;
  }
  try {
    for (Batch& batch : work.outputs) {
      const TensorSpec& spec = batch.spec;
      if (!spec.shape.is_fixed()) continue;
      const std::int64_t sample_bytes = checked_bytes(spec.dtype, spec.shape);
      const std::int64_t total_bytes = sample_bytes * std::ssize(batch.samples);
      const Buffer all = work.pool_for(spec).take(total_bytes);
      work.step->bytes_allocated += total_bytes;
      std::byte* cursor = all.get();
      for (Sample& sample : batch.samples) {
        sample.tensor = Tensor(spec.dtype, spec.shape, Buffer(all, cursor), spec.device);
        cursor += sample_bytes;
      }
    }
  } catch (const Error& error) {
    for (std::size_t index = 0; index < work.step->sample_ids.size(); ++index)
      fail(work, index, wirings_.size() - 1, error);
  }
}

bool StageRunner::is_trivial(const StageWork& work) const {
  if (!head().schema->light || work.step->sample_ids.size() > kTrivialSamples) return false;
  if (is_split_) return true;
  std::int64_t bytes = fixed_output_bytes(work);
  for (const SharedBatch& input : work.inputs) bytes += input->size_bytes();
  return bytes <= kTrivialBytes;
}

std::int64_t StageRunner::fixed_output_bytes(const StageWork& work) const {
  return fixed_sample_bytes_ * std::ssize(work.step->sample_ids);
}

bool StageRunner::can_run_again() const {
  const Schema& schema = *head().schema;
  return !schema.no_merge && !schema.no_prune && !is_stream();
}

template <typename Action>
void StageRunner::guard(StageWork& work, std::size_t index, const Action& action) const {
  std::size_t active = 0;
  try {
    action(active);
  } catch (const std::exception& error) {
    fail(work, index, active, error);
  } catch (...) {  // A postponed sample ends here too. Its claim knows, and the gap is forgotten.
    fail(work, index, active, Error("threw something that is not a std::exception"));
  }
}

bool StageRunner::admit(StageWork& work, std::size_t index) const {
  if (inherit(work, index, is_merge_)) return false;
  if (!work.step->is_abandoned) return true;
  fail(work, index, 0, Error("its step was abandoned"));
  return false;
}

void StageRunner::run(StageWork& work, std::size_t index, const SampleTask& task) const {
  const RunningStep running(*work.step);
  if (!admit(work, index)) return;
  guard(work, index, [&](std::size_t& active) {
    SampleContext sample(work, wirings_.front(), index);
    if (head().assumes_layout) check_assumed_layout(sample.input(0).shape());
    if (!fused_.empty()) return run_fused(work, index, active);
    // An image operator goes through the frames by itself, as a fused chain does.
    if (head().frame && first_operator().as_image_operator() == nullptr) {
      for (std::int64_t frame = 0, count = sample.input_frames(); frame < count; ++frame) {
        sample.set_frame(frame, count);
        task(sample);
      }
    } else {
      task(sample);
    }
    if (!is_split_) sample.check_complete();
  });
}

std::unique_ptr<StartedSample> StageRunner::start(StageWork& work, std::size_t index,
                                                  const SampleStart& start,
                                                  SampleReady ready) const {
  const RunningStep running(*work.step);
  std::unique_ptr<StartedSample> result;
  if (!admit(work, index)) return result;
  guard(work, index, [&](std::size_t&) {
    auto started = std::make_unique<StartedSample>(StartedSample{{work, wirings_.front(), index}});
    if (head().assumes_layout) check_assumed_layout(started->sample.input(0).shape());
    started->rest = start(started->sample, std::move(ready));
    result = std::move(started);
  });
  return result;
}

bool StageRunner::finish(StageWork& work, StartedSample& started, SampleReady ready) const {
  const RunningStep running(*work.step);
  bool is_over = true;
  guard(work, started.sample.index(), [&](std::size_t&) {
    if (started.rest) started.rest(started.sample);
    const SampleStart again = started.sample.take_next_start();
    if (!again) return started.sample.check_complete();
    started.rest = again(started.sample, std::move(ready));
    is_over = false;
  });
  return is_over;
}

void StageRunner::forget(StageWork& work, std::size_t index) {
  for (Batch& batch : work.outputs) {
    Sample& sample = batch.samples[index];
    sample.gap = nullptr;
    if (!batch.spec.shape.is_fixed()) sample.tensor = {};
  }
}

void StageRunner::attempt(StageWork& work, std::size_t index,
                          const std::function<void()>& action) const {
  if (!work.outputs.front().samples[index].gap) guard(work, index, [&](std::size_t&) { action(); });
}

void StageRunner::run_fused(StageWork& work, std::size_t index, std::size_t& active) const {
  std::vector<SampleContext> members;
  members.reserve(wirings_.size());
  for (const VertexWiring& wiring : wirings_) members.emplace_back(work, wiring, index);
  run_chain(fused_, members, active);
}

std::vector<Bundle> StageRunner::find_bundles(const StageWork& work) const {
  const ImageOperator* first = first_operator().as_image_operator();
  return first != nullptr ? first->find_bundles(*work.inputs.front()) : std::vector<Bundle>();
}

void StageRunner::fail(StageWork& work, std::size_t index, std::size_t member,
                       const std::exception& error) const {
  const std::int64_t id = work.step->sample_ids[index];
  const auto& origin = work.outputs.front().samples[index].origin;
  const std::string sample = origin ? fmt::format("{} (sample {})", without_secrets(*origin), id)
                                    : fmt::format("sample {}", id);
  const auto gap = std::make_shared<const SampleGap>(SampleGap{
      SampleGap::kind_for(owner_of(error)),
      fmt::format("{}: {}: {}", wirings_[member].node->vertex.describe(), sample, reason_of(error)),
      dynamic_cast<const UnreadableSample*>(&error) != nullptr});
  for (Batch& batch : work.outputs) batch.samples[index].gap = gap;
}

}  // namespace headrace

#include "operators/stage_runner.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/conditional.h"
#include "operators/image/image_operator.h"

namespace headrace {
namespace {

constexpr std::int64_t kTrivialBytes = 16 << 10;
constexpr std::size_t kTrivialSamples = 256;

// Takes over the first origin and the gravest mark of the inputs. Returns whether it is marked.
// A merge always has an input that is absent, so there only the predicate's absence counts.
bool inherit(StageWork& work, std::size_t index, bool is_merge) {
  Sample& first = work.outputs.front().samples[index];
  for (const SharedBatch& input : work.inputs) {
    if (!first.origin) first.origin = input->samples[index].origin;
  }
  if (!first.mark) first.mark = gravest_mark(work.inputs, index);
  if (is_merge && first.is_absent()) first.mark = work.inputs.back()->samples[index].mark;
  for (std::size_t output = 1; output < work.outputs.size(); ++output) {
    work.outputs[output].samples[index].origin = first.origin;
    work.outputs[output].samples[index].mark = first.mark;
  }
  return first.mark != nullptr;
}

}  // namespace

StageRunner::StageRunner(const Plan& plan, const Stage& stage, const Registry& registry,
                         const Resources& resources) {
  int next_input = 0;
  for (const int index : stage.nodes) {
    const BoundNode& node = plan.nodes[index];
    NodeWiring wiring{.node = &node,
                      .first_source = wirings_.empty() ? 0 : next_input - 1,
                      .source_count = static_cast<int>(node.node.sources().size())};
    next_input = wiring.first_source + wiring.source_count;
    const auto decision =
        std::ranges::find(stage.outputs, Port{index, static_cast<int>(node.outputs.size())});
    if (node.schema->shares_decision && decision != stage.outputs.end()) {
      wiring.decision_output = static_cast<int>(decision - stage.outputs.begin());
    }
    label_ += (wirings_.empty() ? "" : " + ") + node.node.name;
    wirings_.push_back(wiring);
    operators_.push_back(registry.create(node, resources));
    if (stage.nodes.size() == 1) break;
    fused_.push_back(dynamic_cast<const ImageOperator*>(operators_.back().get()));
    if (fused_.back() == nullptr) {
      throw GraphError(node.node.describe() + ": has a fusion role but is not an ImageOperator");
    }
  }
  for (const Port port : stage.outputs) output_specs_.push_back(plan.spec_of(port));
  is_split_ = first_node().node.op == kSplitOp;
  is_merge_ = first_node().node.op == kMergeOp;
}

void StageRunner::prepare(StageWork& work) const {
  const std::size_t count = work.step->sample_ids.size();
  work.outputs.reserve(output_specs_.size());
  for (const TensorSpec& spec : output_specs_)
    work.outputs.push_back({spec, std::vector<Sample>(count)});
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
    for (std::size_t index = 0; index < count; ++index) {
      mark(work, index, wirings_.size() - 1, SampleMark::Kind::fatal, error.what());
    }
  }
}

bool StageRunner::is_trivial(const StageWork& work) const {
  if (!first_node().schema->light || work.step->sample_ids.size() > kTrivialSamples) return false;
  if (is_split_) return true;
  std::int64_t bytes = 0;
  for (const SharedBatch& input : work.inputs) bytes += input->size_bytes();
  for (const Batch& output : work.outputs) bytes += output.size_bytes();
  return bytes <= kTrivialBytes;
}

template <typename Action>
void StageRunner::guard(StageWork& work, std::size_t index, const Action& action) const {
  std::size_t active = 0;
  try {
    action(active);
  } catch (const SampleError& error) {
    mark(work, index, active, SampleMark::Kind::bad_sample, error.what());
  } catch (const std::exception& error) {
    mark(work, index, active, SampleMark::Kind::fatal, error.what());
  } catch (...) {
    mark(work, index, active, SampleMark::Kind::fatal,
         "threw something that is not a std::exception");
  }
}

void StageRunner::run(StageWork& work, std::size_t index) const {
  if (inherit(work, index, is_merge_)) return;
  guard(work, index, [&](std::size_t& active) { run_members(work, index, active); });
}

void StageRunner::attempt(StageWork& work, std::size_t index,
                          const std::function<void()>& action) const {
  if (!work.outputs.front().samples[index].mark)
    guard(work, index, [&](std::size_t&) { action(); });
}

void StageRunner::run_members(StageWork& work, std::size_t index, std::size_t& active) const {
  SampleContext first(work, wirings_.front(), index);
  if (fused_.empty()) {
    operators_.front()->run(first);
    if (!is_split_) first.check_complete();
    return;
  }
  const std::unique_ptr<ImageSource> source = fused_.front()->open(first);
  ImageRecipe recipe(source->extent());
  for (; active < fused_.size(); ++active) {
    SampleContext member(work, wirings_[active], index);
    fused_[active]->extend(recipe, member);
  }
  active = 0;  // Only the source can find a sample bad from here on.
  SampleContext last(work, wirings_.back(), index);
  fused_.back()->finish(recipe, *source, last);
}

void StageRunner::mark(StageWork& work, std::size_t index, std::size_t member,
                       SampleMark::Kind kind, const char* reason) const {
  const std::int64_t id = work.step->sample_ids[index];
  const auto& origin = work.outputs.front().samples[index].origin;
  const std::string sample =
      origin ? fmt::format("{} (sample {})", *origin, id) : fmt::format("sample {}", id);
  const auto mark = std::make_shared<const SampleMark>(SampleMark{
      kind, fmt::format("{}: {}: {}", wirings_[member].node->node.describe(), sample, reason)});
  for (Batch& batch : work.outputs) batch.samples[index].mark = mark;
}

}  // namespace headrace

#include "engine/debug/eager_stage.h"
#include "engine/stages/stage_execution.h"
#include "operators/job_services.h"

namespace headrace {
namespace {

Plan plan_for(BoundNode node) {
  const bool has_extra =
      node.outputs.empty() || (node.schema->shares_decision && !node.vertex.decision);
  Stage stage{.vertices = {0}, .stream = gpu_stream_of(node)};
  stage.pins_outputs = stage.stream.has_value();
  for (int output = 0; output < std::ssize(node.outputs) + (has_extra ? 1 : 0); ++output)
    stage.outputs.push_back({0, output});
  return {.vertices = {std::move(node)}, .stages = {stage}};
}

Resources resources_of(const EagerSetup& setup) {
  Resources resources = setup.options.resources;
  resources.is_fed = true;
  const auto connect = [&setup](PartRequest part) {
    part.graph.batch_size = setup.batch_size;
    part.graph.seed = setup.seed;
    return connect_part(std::move(part), setup.registry.schemas(), setup.options, setup.buffers,
                        nullptr);
  };
  resources.services = std::make_shared<JobServices>(
      JobServices{.cache = setup.cache, .connect = connect, .schemas = &setup.registry.schemas()});
  return resources;
}

// A GPU reads only pinned memory. A plan would have the earlier stage write there, but in debug
// mode that stage has run before anyone knew that a GPU stage would follow. So its batch is copied.
SharedBatch pinned_copy(const Batch& batch, BufferPool& pinned) {
  auto copy = std::make_shared<Batch>(batch);
  for (Sample& sample : copy->samples) {
    if (sample.gap) continue;
    const Tensor from =
        std::exchange(sample.tensor, pinned.take(batch.spec.dtype, sample.tensor.shape()));
    std::ranges::copy(from.bytes(), sample.tensor.mutable_bytes().begin());
  }
  return copy;
}

}  // namespace

EagerStage::EagerStage(BoundNode node, EagerSetup& setup)
    : setup_(&setup),
      plan_(plan_for(std::move(node))),
      runner_(plan_, plan_.stages.front(), setup.registry, resources_of(setup)) {}

EagerStage::~EagerStage() {
  if (runner_.remote() != nullptr) runner_.remote()->stop();
}

std::vector<SharedBatch> EagerStage::run(SharedStep step, std::vector<SharedBatch> inputs) const {
  return blaming(runner_.head().vertex.describe(), [&] {
    for (SharedBatch& input : inputs) {
      if (runner_.stage().stream && input->spec.device == Device::cpu)
        input = pinned_copy(*input, setup_->gpu->pinned);
    }
    return std::make_shared<StageExecution>(runner_, setup_->buffers, setup_->gpu.get(),
                                            std::move(step), std::move(inputs))
        ->run_to_end();
  });
}

}  // namespace headrace

#include "engine/debug/eager_stage.h"

#include "gpu/launch/launch_batch.h"
#include "graph/build/conditional.h"
#include "graph/passes/devices.h"

namespace headrace {
namespace {

Plan plan_for(BoundNode node) {
  const bool has_extra =
      node.outputs.empty() || (node.schema->shares_decision && !node.vertex.decision);
  Stage stage{.vertices = {0}};
  for (int output = 0; output < std::ssize(node.outputs) + (has_extra ? 1 : 0); ++output)
    stage.outputs.push_back({0, output});
  return {.vertices = {std::move(node)}, .stages = {stage}};
}

Resources resources_of(const EagerSetup& setup) {
  Resources resources = setup.options.resources;
  resources.is_fed = true;
  resources.connect = [&setup](PartRequest part) {
    part.graph.batch_size = setup.batch_size;
    part.graph.seed = setup.seed;
    return connect_part(std::move(part), setup.registry.schemas(), setup.options, setup.buffers,
                        nullptr);
  };
  return resources;
}

// A GPU reads only pinned memory, and an earlier operator could not know that one would follow.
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
  const auto work = std::make_shared<StageWork>(StageWork{std::move(step), std::move(inputs)});
  work->scratch = work->cpu_outputs = &setup_->buffers;
  const Vertex& vertex = runner_.head().vertex;
  if (vertex.op == kTransferOp || (vertex.device == Device::gpu && vertex.op != kSplitOp)) {
    blaming(vertex.describe(), [&] { run_on_gpu(work); });
  } else {
    runner_.run_here(work);
  }
  std::vector<SharedBatch> outputs;
  outputs.reserve(work->outputs.size());
  for (Batch& batch : work->outputs) outputs.push_back(std::make_shared<Batch>(std::move(batch)));
  return outputs;
}

void EagerStage::run_on_gpu(const std::shared_ptr<StageWork>& shared) const {
  StageWork& work = *shared;
  gpu::Context& gpu = *setup_->gpu;
  for (SharedBatch& input : work.inputs) {
    if (input->spec.device == Device::cpu) input = pinned_copy(*input, gpu.pinned);
  }
  const std::size_t count = work.step->sample_ids.size();
  const auto launch = std::make_shared<gpu::LaunchBatch>(gpu, *work.scratch, count,
                                                         runner_.head().vertex.op == kTransferOp);
  work.cpu_outputs = &gpu.pinned;
  work.gpu_outputs = &gpu.device;
  work.recorder = launch;
  runner_.run_here(shared);

  const auto attempt = [&](std::size_t index, const auto& action) {
    runner_.attempt(work, index, action);
  };
  if (launch->needs_engine()) launch->decode_on_engine(attempt);
  std::vector<Buffer> held;
  const std::unique_ptr<gpu::Stream> stream = gpu.accelerator->create_stream();
  launch->enqueue(*stream, held);
  stream->synchronize();
  launch->report(attempt);
}

}  // namespace headrace

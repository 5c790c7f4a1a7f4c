#include "actors/debug_run.h"

#include <fmt/format.h>

#include "core/limits.h"

namespace headrace {

DebugRun::DebugRun(DefineStep define, EagerSetup setup)
    : define_(std::move(define)),
      setup_(std::move(setup)),
      start_(setup_.options.resume_from ? setup_.options.resume_from->position
                                        : Position{setup_.options.first_epoch, 0}) {
  if (setup_.batch_size < 1 || setup_.batch_size > limits::kBatchSize)
    throw GraphError(fmt::format("the batch size must be from 1 to {}, not {}", limits::kBatchSize,
                                 setup_.batch_size));
  first_pass_ = run_pass(nullptr);
  if (first_pass_->ended_ && start_.consumed > 0) {
    start_ = {start_.epoch + 1, 0};
    calls_.clear();
    first_pass_ = run_pass(nullptr);
  }
  if (first_pass_->ended_)
    throw SampleError(first_pass_->ended_->message + " before its first sample");
  job_ = std::make_shared<const Job>(first_pass_->build(setup_.batch_size, setup_.seed),
                                     setup_.registry, setup_.options,
                                     JobSite{.buffers = setup_.buffers, .is_eager = true});
  window_.emplace(*job_);
}

std::unique_ptr<DebugGraph> DebugRun::run_pass(const SharedStep& step) {
  std::unique_ptr<DebugGraph> pass(new DebugGraph(*this, step));
  try {
    define_(*pass);
    pass->notify();
  } catch (...) {
    if (!pass->ended_) throw;
  }
  return pass;
}

std::vector<SharedBatch> DebugRun::results_of(const SharedStep& step) {
  const bool is_first = first_pass_ && first_pass_->step_->epoch == step->epoch &&
                        first_pass_->step_->sample_ids == step->sample_ids;
  return (is_first ? std::move(first_pass_) : run_pass(step))->results_for(job_->plan());
}

std::optional<Delivery> DebugRun::next() {
  try {
    for (SharedStep step = window_->issue(); step;) {
      const SharedStep current = step;
      const std::vector<SharedBatch> results = results_of(current);
      for (std::size_t index = 0; index < results.size(); ++index)
        step = window_->receive(*current, index, results[index]);
    }
  } catch (...) {
    return Delivery{.error = std::current_exception()};
  }
  std::optional<Delivery> delivery = window_->deliver();
  if (delivery) window_->release();
  return delivery;
}

SharedStep DebugRun::first_step(const StageRunner* reader) const {
  const Dataset dataset = reader != nullptr ? *reader->dataset() : Dataset();
  const Sampler sampler({dataset.size, dataset.shuffle,
                         reader != nullptr ? shuffle_seed(*reader) : 0, setup_.batch_size,
                         setup_.options.shard, setup_.options.last_batch});
  sampler.check_divisible(sampler.settle(start_));
  Draw draw = sampler.draw(sampler.settle(start_));
  auto step = std::make_shared<Step>();
  step->epoch = draw.epoch;
  step->sample_ids = std::move(draw.sample_ids);
  return step;
}

bool DebugRun::has_gpu_for(const Node& node) {
  if (node.device != Device::cpu && !setup_.gpu && !why_no_gpu_) {
    const GpuChoice choice({.nodes = {node}}, setup_.options);
    setup_.options.accelerator = choice.accelerator;
    if (choice.accelerator) setup_.gpu = std::make_shared<gpu::Context>(choice.accelerator);
    why_no_gpu_ = choice.why_none;
  }
  if (node.device == Device::gpu && !setup_.gpu)
    throw GraphError(fmt::format("{}: {}; use device cpu or auto", node.describe(), *why_no_gpu_));
  return setup_.gpu != nullptr;
}

const EagerStage& DebugRun::stage(std::size_t index, const BoundNode& node) {
  stages_.resize(std::max(stages_.size(), index + 1));
  std::unique_ptr<EagerStage>& stage = stages_[index];
  if (!stage || stage->runner().first_node().node != node.node ||
      stage->runner().first_node().inputs != node.inputs)
    stage = std::make_unique<EagerStage>(node, setup_);
  return *stage;
}

void DebugRun::check_call(std::size_t index, CallRecord call) {
  if (!job_) return calls_.push_back(std::move(call));
  if (index >= calls_.size())
    throw GraphError(fmt::format("this is call {} of the step, but the first step made only {}",
                                 index + 1, calls_.size()));
  call.hold_to(calls_[index]);
}

}  // namespace headrace

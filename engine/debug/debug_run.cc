#include "engine/debug/debug_run.h"

#include <fmt/format.h>

#include <future>

#include "core/limits.h"
#include "engine/job/open_job.h"
#include "engine/job/order_seed.h"
#include "engine/job/stream_buffer.h"

namespace headrace {

DebugRun::DebugRun(DefineStep define, EagerSetup setup)
    : define_(std::move(define)),
      setup_(std::move(setup)),
      start_(setup_.options.resume_from ? setup_.options.resume_from->position
                                        : Position{setup_.options.first_epoch, 0}) {
  if (setup_.batch_size < 1 || setup_.batch_size > limits::kBatchSize)
    throw GraphError(fmt::format("the batch size must be from 1 to {}, not {}", limits::kBatchSize,
                                 setup_.batch_size));
  setup_.options.resources.cancelled = &cancelled_;
  setup_.cache = std::make_shared<DiskCache>(setup_.options.cache);
  streams_ = std::make_shared<StreamBuffer>(setup_.batch_size, setup_.options.shard.world);
  streams_->rewind(start_);
  first_pass_ = run_pass(nullptr);
  // The first pass had to guess this rank's samples, and a streaming source may have ended before
  // them although the epoch is not over. Its length is known now, so a second pass gets them right.
  if (first_pass_->ended_ && streams_->length(start_.epoch) > start_.consumed) {
    calls_.clear();
    first_pass_ = run_pass(nullptr);
  }
  if (first_pass_->ended_ && start_.consumed > 0) {
    start_ = {start_.epoch + 1, 0};
    calls_.clear();
    first_pass_ = run_pass(nullptr);
  }
  if (first_pass_->ended_)
    throw SampleError(first_pass_->ended_->message + " before its first sample");
  Graph graph = first_pass_->build(setup_.batch_size, setup_.seed);
  JobHost host{.buffers = setup_.buffers, .is_eager = true, .streams = streams_};
  host.cancelled = &cancelled_;
  list_interruptibly(
      [&] { job_ = open_job(std::move(graph), setup_.registry, setup_.options, host); });
  scheduler_.emplace(*job_);
}

void DebugRun::list_interruptibly(const std::function<void()>& listing) {
  if (!setup_.options.while_waiting) return listing();
  std::future<void> done;
  try {
    done = std::async(std::launch::async, listing);
  } catch (const std::system_error& error) {
    throw MachineError(fmt::format("cannot start a thread: {}", error.what()));
  }
  try {
    while (done.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready)
      setup_.options.while_waiting();
  } catch (...) {
    cancelled_ = true;
    done.wait();
    cancelled_ = false;
    throw;
  }
  done.get();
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

void DebugRun::compute(SharedStep step) {
  while (step) {
    const SharedStep current = step;
    const std::vector<SharedBatch> results = results_of(current);
    for (std::size_t index = 0; index < results.size(); ++index)
      step = scheduler_->receive(*current, index, results[index]);
  }
}

std::optional<Delivery> DebugRun::next() {
  // Debug mode computes nothing ahead, so no epoch has to be held back.
  scheduler_->want(INT64_MAX);
  while (SharedStep step = scheduler_->issue()) {
    try {
      compute(std::move(step));
    } catch (...) {
      return Delivery{.error = std::current_exception()};
    }
    if (std::optional<Delivery> delivery = scheduler_->deliver()) {
      scheduler_->release();
      return delivery;
    }
  }
  return std::nullopt;
}

// The scheduler is made anew. If an exception has cut a step short, the old one would wait for that
// step's results forever.
void DebugRun::seek(const RunStart& start) {
  first_pass_.reset();
  scheduler_.emplace(*job_).seek(start);
}

SharedStep DebugRun::first_step(const StageRunner* reader) const {
  const Dataset dataset = reader != nullptr ? *reader->dataset() : Dataset();
  const RunOptions& options = setup_.options;
  EpochOrder order = reader != nullptr ? order_of(*reader) : EpochOrder();
  order.seed = options.order_seed.value_or(order.seed);
  const Sampler sampler(
      {dataset.size, order, setup_.batch_size, options.shard, options.last_batch});
  StepSamples draw = sampler.draw(sampler.settle(start_));
  if (const auto length = streams_->length(start_.epoch); length && !dataset.size) {
    StepSamples known = sampler.draw_from_stream(start_, *length);
    if (!known.sample_ids.empty()) draw = std::move(known);
  }
  auto step = std::make_shared<Step>();
  step->epoch = draw.epoch;
  step->sample_ids = std::move(draw.sample_ids);
  return step;
}

bool DebugRun::has_gpu_for(const Vertex& vertex) {
  if (vertex.device != Device::cpu && !setup_.gpu && !why_no_gpu_) {
    const GpuChoice choice({.vertices = {vertex}}, setup_.options);
    setup_.options.accelerator = choice.accelerator;
    if (choice.accelerator) setup_.gpu = std::make_shared<gpu::Context>(choice.accelerator);
    why_no_gpu_ = choice.why_none;
  }
  if (vertex.device == Device::gpu && !setup_.gpu)
    throw GraphError(
        fmt::format("{}: {}; use device cpu or auto", vertex.describe(), *why_no_gpu_));
  return setup_.gpu != nullptr;
}

const EagerStage& DebugRun::stage(std::size_t index, const BoundNode& node) {
  stages_.resize(std::max(stages_.size(), index + 1));
  std::unique_ptr<EagerStage>& stage = stages_[index];
  if (!stage || stage->runner().head().vertex != node.vertex ||
      stage->runner().head().inputs != node.inputs)
    stage = make_stage(node);
  return *stage;
}

std::unique_ptr<EagerStage> DebugRun::make_stage(BoundNode node) {
  RunOptions& options = setup_.options;
  if (options.order_seed) impose_order_seed(node, *options.order_seed);
  // `interpose` puts the stream buffer's function in place of the program's. The operator copies
  // that when it is made, so the program's own functions can be put back afterwards.
  const auto functions = options.resources.functions;
  streams_->interpose(node, options.resources);
  std::unique_ptr<EagerStage> stage;
  list_interruptibly([&] { stage = std::make_unique<EagerStage>(std::move(node), setup_); });
  options.resources.functions = functions;
  return stage;
}

void DebugRun::check_call(std::size_t index, CallRecord call) {
  if (!job_) return calls_.push_back(std::move(call));
  if (index >= calls_.size())
    throw GraphError(fmt::format("this is call {} of the step, but the first step made only {}",
                                 index + 1, calls_.size()));
  call.hold_to(calls_[index]);
}

}  // namespace headrace

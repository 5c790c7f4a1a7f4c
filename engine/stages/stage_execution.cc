#include "engine/stages/stage_execution.h"

#include <functional>
#include <future>

#include "gpu/launch/launch_batch.h"

namespace headrace {
namespace {

// Gives a function that any thread may call once, and the future that this makes ready.
std::pair<std::function<void()>, std::future<void>> make_signal() {
  const auto promise = std::make_shared<std::promise<void>>();
  return {[promise] { promise->set_value(); }, promise->get_future()};
}

class CallingThread final : public SampleSpreader {
 public:
  explicit CallingThread(const StageRunner& runner) : runner_(&runner) {}

  void run(std::shared_ptr<StageWork> work, SampleTask task, StepDone done) const override {
    runner_->prepare(*work);
    for (std::size_t index = 0; index < work->step->sample_ids.size(); ++index)
      runner_->run(*work, index, task);
    done();
  }

  // All samples start before any is waited for, so that they wait together.
  void start(std::shared_ptr<StageWork> work, SampleStart start, StepDone done) const override {
    runner_->prepare(*work);
    std::vector<std::pair<std::unique_ptr<StartedSample>, std::future<void>>> waiting;
    waiting.reserve(work->step->sample_ids.size());
    for (std::size_t index = 0; index < work->step->sample_ids.size(); ++index) {
      auto [ready, is_ready] = make_signal();
      if (auto started = runner_->start(*work, index, start, std::move(ready)))
        waiting.emplace_back(std::move(started), std::move(is_ready));
    }
    while (!waiting.empty()) {
      for (auto& [started, is_ready] : std::exchange(waiting, {})) {
        is_ready.wait();
        auto [ready, is_ready_again] = make_signal();
        if (!runner_->finish(*work, *started, std::move(ready)))
          waiting.emplace_back(std::move(started), std::move(is_ready_again));
      }
    }
    done();
  }

 private:
  const StageRunner* runner_;
};

void hold(const Batch& batch, std::vector<Buffer>& held) {
  for (const Sample& sample : batch.samples) held.push_back(sample.tensor.buffer());
}

}  // namespace

StageExecution::StageExecution(const StageRunner& runner, BufferPool& buffers, gpu::Context* gpu,
                               SharedStep step, std::vector<SharedBatch> inputs)
    : runner_(&runner),
      gpu_(gpu),
      work_{.step = std::move(step),
            .inputs = std::move(inputs),
            .scratch = &buffers,
            .cpu_outputs = runner.stage().pins_outputs ? &gpu->pinned : &buffers,
            .counters = &runner.counters()} {
  if (!runner.stage().stream) return;
  launch_ = std::make_unique<gpu::LaunchBatch>(*gpu, buffers, work_.step->sample_ids.size(),
                                               runner.head().role() == Role::transfer);
  work_.gpu_outputs = &gpu->device;
  work_.recorder = launch_.get();
}

StageExecution::~StageExecution() = default;

void StageExecution::compute(std::shared_ptr<const SampleSpreader> spreader, const StepDone& done) {
  runner_->run_step({shared_from_this(), &work_}, std::move(spreader), done);
}

void StageExecution::compute_here() {
  const auto [done, is_done] = make_signal();
  compute(std::make_shared<CallingThread>(*runner_), done);
  is_done.wait();
}

bool StageExecution::has_blocking_work() const {
  return uses_gpu() && launch_->has_blocking_work();
}

void StageExecution::do_blocking_work() {
  const gpu::TraceRange range(runner_->head().vertex.name);
  launch_->do_blocking_work(std::bind_front(&StageRunner::attempt, runner_, std::ref(work_)));
}

gpu::Poller::Watch StageExecution::launch(std::unique_ptr<gpu::Stream>& stream) {
  const gpu::TraceRange range(runner_->label());
  gpu::Poller::Watch watch;
  for (const SharedBatch& input : work_.inputs) hold(*input, watch.held);
  for (const Batch& output : work_.outputs) hold(output, watch.held);
  if (const std::exception_ptr failure = enqueue(stream, watch)) {
    for (std::size_t index = 0; index < work_.step->sample_ids.size(); ++index)
      runner_->attempt(work_, index, [&] { std::rethrow_exception(failure); });
  }
  for (Batch& output : work_.outputs) {
    if (output.spec.device == Device::gpu) output.ready = watch.events;
  }
  return watch;
}

// Even after a failure it records an event if it can, since part of the work may be queued.
std::exception_ptr StageExecution::enqueue(std::unique_ptr<gpu::Stream>& stream,
                                           gpu::Poller::Watch& watch) {
  std::exception_ptr failure;
  const auto attempt = [&](const auto& action) {
    try {
      action();
    } catch (const Error&) {
      if (!failure) failure = std::current_exception();
    }
  };
  attempt([&] {
    if (!stream) stream = gpu_->accelerator->create_stream();
    for (const SharedBatch& input : work_.inputs) {
      for (const SharedEvent& event : input->ready) stream->wait(event);
    }
    work_.step->bytes_allocated += launch_->scratch_bytes();
    launch_->enqueue(*stream, watch.held);
  });
  if (stream) attempt([&] { watch.events.push_back(stream->record()); });
  return failure;
}

bool StageExecution::must_await_device() const {
  return runner_->head().vertex.device == Device::cpu || launch_->has_findings();
}

void StageExecution::report_findings() {
  launch_->report(std::bind_front(&StageRunner::attempt, runner_, std::ref(work_)));
}

std::vector<SharedBatch> StageExecution::take_outputs() {
  work_.recorder = nullptr;
  launch_.reset();
  work_.inputs.clear();
  std::vector<SharedBatch> outputs;
  outputs.reserve(work_.outputs.size());
  for (Batch& batch : work_.outputs)
    outputs.push_back(std::make_shared<const Batch>(std::move(batch)));
  return outputs;
}

std::vector<SharedBatch> StageExecution::run_to_end() {
  compute_here();
  for (bool is_due = uses_gpu(); is_due; is_due = has_blocking_work()) {
    if (has_blocking_work()) do_blocking_work();
    std::unique_ptr<gpu::Stream> stream;
    const gpu::Poller::Watch watch = launch(stream);
    if (stream) stream->synchronize();
    report_findings();
  }
  return take_outputs();
}

}  // namespace headrace

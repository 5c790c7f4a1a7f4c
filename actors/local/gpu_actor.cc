#include "actors/local/gpu_actor.h"

#include <caf/actor_system.hpp>
#include <caf/send.hpp>
#include <caf/typed_event_based_actor.hpp>

#include "gpu/launch/launch_batch.h"

namespace headrace {
namespace {

void hold(const Batch& batch, std::vector<Buffer>& held) {
  for (const Sample& sample : batch.samples) held.push_back(sample.tensor.buffer());
}

class StreamActor final : public GpuActor::base {
 public:
  StreamActor(caf::actor_config& config, std::shared_ptr<const Job> job)
      : GpuActor::base(config), job_(std::move(job)) {}

  const char* name() const override { return "gpu"; }

  void on_exit() override {
    stream_.reset();
    job_.reset();
  }

 protected:
  behavior_type make_behavior() override {
    return {[this](const message::Launch& request) { serve(request); }};
  }

 private:
  void serve(const message::Launch& request) {
    StageWork& work = *request.work;
    const StageRunner& runner = job_->runner(request.stage);
    const auto answer = caf::actor_cast<OperatorActor>(request.requester);
    const gpu::TraceRange range(runner.label());

    gpu::Poller::Watch watch;
    const std::function<void()> stop_clock = start_clock(request);
    for (const SharedBatch& input : work.inputs) hold(*input, watch.held);
    for (const Batch& output : work.outputs) hold(output, watch.held);
    const std::exception_ptr failure = queue_on_stream(work, watch);
    if (failure) {
      for (std::size_t index = 0; index < work.step->sample_ids.size(); ++index) {
        runner.attempt(work, index, [&] { std::rethrow_exception(failure); });
      }
    }
    for (Batch& output : work.outputs) {
      if (output.spec.device == Device::gpu) output.ready = watch.events;
    }

    // Other stages follow at once, unless the host must first see what the device did.
    const bool is_awaited = runner.head().vertex.device == Device::cpu ||
                            dynamic_cast<gpu::LaunchBatch&>(*work.recorder).has_findings();
    watch.done = [answer, stop_clock, awaited = is_awaited ? request.work : nullptr](
                     const std::optional<std::string>& fault) {
      stop_clock();
      if (fault) {
        caf::anon_send(answer, message::Fault{*fault});
      } else if (awaited) {
        caf::anon_send(answer, message::Launched{awaited});
      }
    };
    job_->gpu()->poller.watch(std::move(watch));
    if (!is_awaited) send(answer, message::Launched{request.work});
  }

  // A launch counts from when the one before it on this stream was seen to end.
  std::function<void()> start_clock(const message::Launch& request) const {
    return [meters = job_->meters(), stage = request.stage, step = request.work->step->order,
            stream = job_->plan().stages[request.stage].stream.value(), idle_since = idle_since_,
            queued = Meters::Clock::now()] {
      meters->spend(stage, Meters::Use::gpu, step, std::max(queued, *idle_since),
                    std::string("GPU ") + name_of(stream));
      *idle_since = Meters::Clock::now();
    };
  }

  // Returns the first failure. Even then it records an event if it can, since part of the work may
  // be queued.
  std::exception_ptr queue_on_stream(StageWork& work, gpu::Poller::Watch& watch) {
    std::exception_ptr failure;
    const auto attempt = [&](const auto& action) {
      try {
        action();
      } catch (const Error&) {
        if (!failure) failure = std::current_exception();
      }
    };
    attempt([&] {
      if (!stream_) stream_ = job_->gpu()->accelerator->create_stream();
      for (const SharedBatch& input : work.inputs) {
        for (const SharedEvent& event : input->ready) stream_->wait(event);
      }
      auto& batch = dynamic_cast<gpu::LaunchBatch&>(*work.recorder);
      work.step->bytes_allocated += batch.scratch_bytes();
      batch.enqueue(*stream_, watch.held);
    });
    if (stream_) attempt([&] { watch.events.push_back(stream_->record()); });
    return failure;
  }

  std::shared_ptr<const Job> job_;
  std::unique_ptr<gpu::Stream> stream_;
  // Only the poller's thread uses it.
  std::shared_ptr<Meters::Clock::time_point> idle_since_ =
      std::make_shared<Meters::Clock::time_point>();
};

}  // namespace

GpuActor spawn_gpu_actor(caf::actor_system& system, std::shared_ptr<const Job> job) {
  return system.spawn<StreamActor, caf::detached>(std::move(job));
}

}  // namespace headrace

#include "actors/local/gpu_actor.h"

#include <caf/actor_system.hpp>
#include <caf/send.hpp>
#include "actors/local/actor_base.h"

namespace headrace {
namespace {

class StreamActor final : public ActorBase<GpuActor> {
 public:
  StreamActor(caf::actor_config& config, std::shared_ptr<const Job> job)
      : ActorBase(config), job_(std::move(job)) {}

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
    const auto answer = caf::actor_cast<OperatorActor>(request.requester);
    const std::function<void()> stop_clock = start_clock(request);
    gpu::Poller::Watch watch = request.execution->launch(stream_);
    // Other stages follow at once, unless the host must first see what the device did.
    const bool is_awaited = request.execution->must_await_device();
    watch.done = [answer, stop_clock, awaited = is_awaited ? request.execution : nullptr](
                     const std::optional<std::string>& fault) {
      stop_clock();
      if (fault) {
        caf::anon_send(answer, message::Fault{*fault});
      } else if (awaited) {
        caf::anon_send(answer, message::Launched{awaited});
      }
    };
    job_->gpu()->poller.watch(std::move(watch));
    if (!is_awaited) send(answer, message::Launched{request.execution});
  }

  // A launch counts from when the one before it on this stream was seen to end.
  std::function<void()> start_clock(const message::Launch& request) const {
    return [meters = job_->meters(), stage = request.stage, step = request.execution->step()->order,
            stream = job_->plan().stages[request.stage].stream.value(), idle_since = idle_since_,
            queued = Meters::Clock::now()] {
      meters->spend(stage, Meters::Use::gpu, step, std::max(queued, *idle_since),
                    std::string("GPU ") + name_of(stream));
      *idle_since = Meters::Clock::now();
    };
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

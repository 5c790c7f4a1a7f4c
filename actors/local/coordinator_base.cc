#include "actors/local/coordinator_base.h"

#include "actors/local/gpu_actor.h"
#include "actors/local/operator_actor.h"
#include "engine/job/open_job.h"

namespace headrace {

void CoordinatorBase::on_exit() {
  for (const auto& [stage, actor] : stages_) send_exit(actor, caf::exit_reason::user_shutdown);
  for (const auto& [stream, actor] : streams_) send_exit(actor, caf::exit_reason::user_shutdown);
  stages_.clear();
  sources_.clear();
  streams_.clear();
  job_.reset();
  context_.reset();
}

CoordinatorBase::behavior_type CoordinatorBase::make_behavior() {
  set_down_handler([this](const caf::down_msg& down) { report_loss(down); });
  set_exception_handler([this](std::exception_ptr& error) -> caf::error {
    context_->abort(error);
    return caf::sec::runtime_error;
  });
  open_job();
  return {
      [this](const message::Data& data) { arrived(data); },
      [this](const message::Opened& message) {
        job_ = message.job;
        spawn_stages();
        opened();
      },
      [this](const message::Taken& step) { taken(step); },
      [this](const message::Seek& message) { seek(message.start); },
      [this](const message::Want& message) { want(message.epoch); },
      [this](const message::Serve& request) { serve(request); },
  };
}

// Listing a dataset and reaching nodes can take long. The context outlives its own thread.
void CoordinatorBase::open_job() {
  const auto open = [request = std::make_shared<JobRequest>(std::move(request_)),
                     context = context_.get(),
                     self = caf::actor_cast<CoordinatorActor>(this)](std::size_t) {
    try {
      const JobHost host{.buffers = context->workers.buffers,
                         .cancelled = &context->cancelled,
                         .is_served = request->is_served,
                         .is_fed_here = request->is_fed_here,
                         .crop_indexes = context->workers.crop_indexes};
      context->job = headrace::open_job(std::move(request->graph), request->registry,
                                        std::move(request->options), host);
      caf::anon_send(self, message::Opened{context->job});
    } catch (...) {
      context->abort(std::current_exception());
    }
  };
  context_->own_thread.submit({.run = open, .done = [] {}});
}

// Last to first, so that each actor is born knowing its receivers.
void CoordinatorBase::spawn_stages() {
  const Plan& plan = job_->plan();
  std::multimap<Port, std::pair<Receiver, std::size_t>> users;
  const auto subscribe = [&](const std::vector<Port>& ports, const Receiver& receiver) {
    for (std::size_t slot = 0; slot < ports.size(); ++slot)
      users.emplace(ports[slot], std::pair(receiver, slot));
  };
  subscribe(plan.results, caf::actor_cast<Receiver>(this));
  for (std::size_t index = plan.stages.size(); index-- > 0;) {
    const Stage& stage = plan.stages[index];
    std::vector<Route> routes;
    for (std::size_t output = 0; output < stage.outputs.size(); ++output) {
      for (auto [user, end] = users.equal_range(stage.outputs[output]); user != end; ++user) {
        routes.push_back({output, user->second.first, user->second.second});
      }
    }
    const OperatorActor actor =
        spawn_operator_actor(system(), context_, job_, index, std::move(routes),
                             stage.stream ? gpu_actor(*stage.stream) : GpuActor());
    monitor(actor);
    subscribe(stage.inputs, actor);
    stages_.emplace(index, actor);
    if (stage.inputs.empty()) sources_.emplace(index, actor);
  }
}

GpuActor CoordinatorBase::gpu_actor(GpuStream stream) {
  GpuActor& actor = streams_[stream];
  if (!actor) {
    actor = spawn_gpu_actor(system(), job_);
    monitor(actor);
  }
  return actor;
}

void CoordinatorBase::start(const SharedStep& step,
                            const std::map<std::size_t, SharedBatch>& feeds) {
  step->account = context_->workers.budget.account(job_.get(), step->order);
  for (const auto& [stage, source] : sources_)
    send(source, message::Start{step, feeds.contains(stage) ? feeds.at(stage) : nullptr});
}

void CoordinatorBase::report_loss(const caf::down_msg& down) {
  std::string subject = "a GPU stream";
  for (const auto& [stage, actor] : stages_) {
    if (actor.address() == down.source) subject = job_->runner(stage).head().vertex.describe();
  }
  context_->abort(std::make_exception_ptr(
      Error(subject + ": its actor stopped: " + system().render(down.reason))));
}

}  // namespace headrace

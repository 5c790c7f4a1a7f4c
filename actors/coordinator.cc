#include "actors/coordinator.h"

#include <caf/actor_system.hpp>
#include <caf/send.hpp>
#include <caf/typed_event_based_actor.hpp>

#include <map>

#include "actors/gpu_actor.h"
#include "actors/operator_actor.h"
#include "actors/step_window.h"

namespace headrace {
namespace {

class Coordinator final : public CoordinatorActor::base {
 public:
  Coordinator(caf::actor_config& config, Workplace* workplace, JobRequest request)
      : CoordinatorActor::base(config), workplace_(workplace), request_(std::move(request)) {}

  const char* name() const override { return "coordinator"; }

  void on_exit() override {
    for (const auto& [stage, actor] : stages_) send_exit(actor, caf::exit_reason::user_shutdown);
    for (const auto& [stream, actor] : streams_) send_exit(actor, caf::exit_reason::user_shutdown);
    stages_.clear();
    streams_.clear();
    sources_.clear();
    workplace_->outbox.close();
  }

 protected:
  behavior_type make_behavior() override {
    set_down_handler([this](const caf::down_msg& down) { report_loss(down); });
    set_exception_handler([this](std::exception_ptr& error) -> caf::error {
      workplace_->outbox.fail(error);
      return caf::sec::runtime_error;
    });
    open_job();
    return {
        [this](const message::Data& data) {
          if (const SharedStep again = window_->receive(*data.step, data.slot, data.batch))
            start(again);
          advance();
        },
        [this](const message::Opened& opened) {
          job_ = opened.job;
          window_ = std::make_unique<StepWindow>(*job_);
          spawn_stages();
          workplace_->outbox.open(job_);
          advance();
        },
        [this](message::Taken) {
          window_->release();
          advance();
        },
    };
  }

 private:
  // Listing a dataset can take long, so it happens on the pool.
  void open_job() {
    const auto open = [request = std::make_shared<JobRequest>(std::move(request_)),
                       workplace = workplace_,
                       self = caf::actor_cast<CoordinatorActor>(this)](std::size_t) {
      try {
        auto job = std::make_shared<const Job>(std::move(request->graph), request->registry,
                                               std::move(request->options));
        caf::anon_send(self, message::Opened{std::move(job)});
      } catch (...) {
        workplace->outbox.fail(std::current_exception());
      }
    };
    workplace_->compute.submit({.run = open, .done = [] {}});
  }

  // Last to first, so that each actor is born knowing its receivers.
  void spawn_stages() {
    const Plan& plan = job_->plan();
    std::multimap<Port, std::pair<Receiver, std::size_t>> readers;
    const auto subscribe = [&](const std::vector<Port>& ports, const Receiver& receiver) {
      for (std::size_t slot = 0; slot < ports.size(); ++slot)
        readers.emplace(ports[slot], std::pair(receiver, slot));
    };
    subscribe(plan.results, caf::actor_cast<Receiver>(this));
    for (std::size_t index = plan.stages.size(); index-- > 0;) {
      const Stage& stage = plan.stages[index];
      std::vector<Route> routes;
      for (std::size_t output = 0; output < stage.outputs.size(); ++output) {
        for (auto [reader, end] = readers.equal_range(stage.outputs[output]); reader != end;
             ++reader) {
          routes.push_back({output, reader->second.first, reader->second.second});
        }
      }
      const OperatorActor actor =
          spawn_operator_actor(system(), *workplace_, job_, index, std::move(routes),
                               stage.stream ? gpu_actor(*stage.stream) : GpuActor());
      monitor(actor);
      subscribe(stage.inputs, actor);
      stages_.emplace(index, actor);
      if (stage.inputs.empty()) sources_.push_back(actor);
    }
  }

  GpuActor gpu_actor(GpuStream stream) {
    GpuActor& actor = streams_[stream];
    if (!actor) {
      actor = spawn_gpu_actor(system(), job_);
      monitor(actor);
    }
    return actor;
  }

  void start(const SharedStep& step) {
    for (const OperatorActor& source : sources_) send(source, message::Start{step});
  }

  void advance() {
    while (std::optional<Delivery> delivery = window_->deliver())
      workplace_->outbox.push(std::move(*delivery));
    while (const SharedStep step = window_->issue()) start(step);
    if (window_->is_finished()) workplace_->outbox.close();
  }

  void report_loss(const caf::down_msg& down) {
    std::string subject = "a GPU stream";
    for (const auto& [stage, actor] : stages_) {
      if (actor.address() == down.source)
        subject = job_->runner(stage).first_node().node.describe();
    }
    workplace_->outbox.fail(std::make_exception_ptr(
        Error(subject + ": its actor stopped: " + system().render(down.reason))));
  }

  Workplace* workplace_;
  JobRequest request_;
  std::shared_ptr<const Job> job_;
  std::unique_ptr<StepWindow> window_;
  std::map<std::size_t, OperatorActor> stages_;
  std::map<GpuStream, GpuActor> streams_;
  std::vector<OperatorActor> sources_;
};

}  // namespace

CoordinatorActor spawn_coordinator(caf::actor_system& system, Workplace& workplace,
                                   JobRequest request) {
  return system.spawn<Coordinator>(&workplace, std::move(request));
}

}  // namespace headrace

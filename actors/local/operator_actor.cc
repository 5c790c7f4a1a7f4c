#include "actors/local/operator_actor.h"

#include <caf/actor_system.hpp>
#include <caf/send.hpp>

#include <map>
#include <unordered_map>

#include "actors/local/actor_base.h"
#include "engine/stages/sample_spread.h"

namespace headrace {
namespace {

class StageActor final : public ActorBase<OperatorActor> {
 public:
  StageActor(caf::actor_config& config, std::shared_ptr<JobContext> context,
             std::shared_ptr<const Job> job, std::size_t stage, std::vector<Route> routes,
             GpuActor gpu)
      : ActorBase(config),
        context_(std::move(context)),
        job_(std::move(job)),
        runner_(&job_->runner(stage)),
        input_count_(job_->plan().stages[stage].inputs.size()),
        stage_(stage),
        routes_(std::move(routes)),
        gpu_(std::move(gpu)),
        spreader_(spread_over_workers(context_, job_, stage)) {}

  const char* name() const override { return "operator"; }

  // Handles keep actors alive, and the coordinator holds this one's.
  void on_exit() override {
    routes_.clear();
    gpu_ = nullptr;
    joins_.clear();
    reading_.reset();
    unread_.clear();
    spreader_.reset();
    job_.reset();
    context_.reset();
  }

 protected:
  behavior_type make_behavior() override {
    return {
        [this](const message::Data& data) { join(data); },
        [this](const message::Start& start) { start.fed ? pass_on(start) : read(start.step); },
        [this](const message::Computed& computed) {
          const bool was_reading = computed.execution->step() == reading_;
          finish_on_host(computed.execution);
          if (was_reading) read_next();
        },
        [this](const message::Launched& launched) {
          launched.execution->report_findings();
          if (launched.execution->has_blocking_work()) return finish_on_host(launched.execution);
          forward(*launched.execution);
        },
        [this](const message::Fault& fault) {
          // Ahead of the steps that are waiting, since they may hold garbage.
          const std::string subject = runner_->head().vertex.describe();
          context_->abort(std::make_exception_ptr(MachineError(subject + ": " + fault.reason)));
        },
    };
  }

 private:
  struct Join {
    std::vector<SharedBatch> inputs;
    std::size_t arrived = 0;
  };

  void join(const message::Data& data) {
    if (input_count_ == 1) return compute(data.step, {data.batch});
    Join& join = joins_[data.step->id];
    join.inputs.resize(input_count_);
    join.inputs[data.slot] = data.batch;
    if (++join.arrived < input_count_) return;
    compute(data.step, std::move(join.inputs));
    joins_.erase(data.step->id);
  }

  // A stream is read in order, and the memory budget may postpone a step. So later steps wait here.
  // An earlier one that is computed again is served from the stream's buffer, and must not wait.
  void read(const SharedStep& step) {
    if (reading_ && step->order > reading_->order) {
      unread_.emplace(step->order, step);
      return;
    }
    if (!reading_ && runner_->is_stream()) reading_ = step;
    compute(step, {});
  }

  void read_next() {
    reading_.reset();
    if (unread_.empty()) return;
    read(unread_.extract(unread_.begin()).mapped());
  }

  // A GPU reads only pinned memory, which takes a copy.
  void pass_on(const message::Start& start) {
    if (runner_->stage().pins_outputs) return compute(start.step, {start.fed});
    for (const Route& route : routes_)
      send(route.receiver, message::Data{start.step, route.slot, start.fed});
  }

  void compute(SharedStep step, std::vector<SharedBatch> inputs) {
    if (context_->cancelled) return;
    job_->meters()->enter(stage_);
    const auto execution = std::make_shared<StageExecution>(
        *runner_, context_->workers.buffers, job_->gpu().get(), std::move(step), std::move(inputs));
    if (execution->is_trivial()) {
      const auto begin = Meters::Clock::now();
      execution->compute_here();
      job_->meters()->spend(stage_, Meters::Use::busy, execution->step()->order, begin);
      return finish_on_host(execution);
    }
    execution->compute(spreader_, [execution, self = caf::actor_cast<OperatorActor>(this)] {
      caf::anon_send(self, message::Computed{execution});
    });
  }

  void finish_on_host(const std::shared_ptr<StageExecution>& execution) {
    if (!execution->uses_gpu() || context_->cancelled) return forward(*execution);
    const message::Launch launch{stage_, execution, ctrl()};
    if (!execution->has_blocking_work()) return send(gpu_, launch);
    // The pipeline stops these threads before it lets go of the job.
    job_->gpu()->blocking_threads.submit({
        .order = execution->step()->order,
        .run =
            [execution, meters = job_->meters(), stage = stage_](std::size_t) {
              const auto begin = Meters::Clock::now();
              execution->do_blocking_work();
              meters->spend(stage, Meters::Use::waiting, execution->step()->order, begin);
            },
        .done = [gpu = gpu_, launch] { caf::anon_send(gpu, launch); },
    });
  }

  void forward(StageExecution& execution) {
    if (context_->cancelled) return;  // Some samples were never computed.
    const std::vector<SharedBatch> outputs = execution.take_outputs();
    std::int64_t bytes = 0;
    for (const SharedBatch& batch : outputs) bytes += batch->size_bytes();
    job_->meters()->leave(stage_, std::ssize(execution.step()->sample_ids), bytes);
    for (const Route& route : routes_)
      send(route.receiver, message::Data{execution.step(), route.slot, outputs[route.output]});
  }

  std::shared_ptr<JobContext> context_;
  std::shared_ptr<const Job> job_;
  const StageRunner* runner_;
  std::size_t input_count_;
  std::size_t stage_;
  std::vector<Route> routes_;
  GpuActor gpu_;
  std::shared_ptr<const SampleSpreader> spreader_;
  std::unordered_map<std::int64_t, Join> joins_;
  SharedStep reading_;                              // Only for a stream.
  std::multimap<std::int64_t, SharedStep> unread_;  // By order.
};

}  // namespace

OperatorActor spawn_operator_actor(caf::actor_system& system, std::shared_ptr<JobContext> context,
                                   std::shared_ptr<const Job> job, std::size_t stage,
                                   std::vector<Route> routes, GpuActor gpu) {
  return system.spawn<StageActor>(std::move(context), std::move(job), stage, std::move(routes),
                                  std::move(gpu));
}

}  // namespace headrace

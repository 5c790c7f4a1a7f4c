#include "actors/local/operator_actor.h"

#include <caf/actor_system.hpp>
#include <caf/send.hpp>
#include <caf/typed_event_based_actor.hpp>

#include <map>
#include <unordered_map>

#include "actors/local/sample_spread.h"
#include "gpu/launch/launch_batch.h"

namespace headrace {
namespace {

class StageActor final : public OperatorActor::base {
 public:
  StageActor(caf::actor_config& config, std::shared_ptr<JobContext> context,
             std::shared_ptr<const Job> job, std::size_t stage, std::vector<Route> routes,
             GpuActor gpu)
      : OperatorActor::base(config),
        context_(std::move(context)),
        job_(std::move(job)),
        runner_(&job_->runner(stage)),
        input_count_(job_->plan().stages[stage].inputs.size()),
        stage_(stage),
        routes_(std::move(routes)),
        gpu_(std::move(gpu)) {
    if (reads_storage(*runner_) && !runner_->first_operator().waits())
      sleep_watch_ = std::make_shared<SleepWatch>();
  }

  const char* name() const override { return "operator"; }

  // Handles keep actors alive, and the coordinator holds this one's.
  void on_exit() override {
    routes_.clear();
    gpu_ = nullptr;
    joins_.clear();
    reading_.reset();
    unread_.clear();
    job_.reset();
    context_.reset();
  }

 protected:
  behavior_type make_behavior() override {
    return {
        [this](const message::Data& data) { join(data); },
        [this](const message::Start& start) { start.fed ? pass_on(start) : read(start.step); },
        [this](const message::Computed& computed) {
          const bool was_reading = computed.work->step == reading_;
          finish_on_host(computed.work);
          if (was_reading) read_next();
        },
        [this](const message::Launched& launched) {
          StageWork& work = *launched.work;
          dynamic_cast<gpu::LaunchBatch&>(*work.recorder)
              .report([&](std::size_t index, const auto& action) {
                runner_->attempt(work, index, action);
              });
          forward(work);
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
    if (input_count_ == 1) return compute({data.step, {data.batch}});
    Join& join = joins_[data.step->id];
    join.inputs.resize(input_count_);
    join.inputs[data.slot] = data.batch;
    if (++join.arrived < input_count_) return;
    compute({data.step, std::move(join.inputs)});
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
    compute({.step = step});
  }

  void read_next() {
    reading_.reset();
    if (unread_.empty()) return;
    read(unread_.extract(unread_.begin()).mapped());
  }

  // A GPU reads only pinned memory, which takes a copy.
  void pass_on(const message::Start& start) {
    if (job_->plan().stages[stage_].pins_outputs) return compute({start.step, {start.fed}});
    for (const Route& route : routes_)
      send(route.receiver, message::Data{start.step, route.slot, start.fed});
  }

  void compute(StageWork work) {
    if (context_->cancelled) return;
    job_->meters()->enter(stage_);
    lend_pools(work);
    const auto shared = std::make_shared<StageWork>(std::move(work));
    if (!runner_->is_stream() && runner_->is_trivial(*shared)) {
      const auto begin = Meters::Clock::now();
      runner_->run_here(shared);
      job_->meters()->spend(stage_, Meters::Use::busy, shared->step->order, begin);
      return finish_on_host(shared);
    }
    const auto spread = [this](std::shared_ptr<StageWork> own, SampleTask task, StepDone done) {
      spread_samples({context_, job_, stage_, &threads(), sleep_watch_}, std::move(own),
                     std::move(task), std::move(done));
    };
    runner_->run_step(shared, spread, [shared, self = caf::actor_cast<OperatorActor>(this)] {
      caf::anon_send(self, message::Computed{shared});
    });
  }

  ComputePool& threads() const {
    if (runner_->is_stream()) return context_->own_thread;
    Runtime& runtime = context_->runtime;
    const bool waits =
        sleep_watch_ ? sleep_watch_->mostly_sleeps() : runner_->first_operator().waits();
    return waits ? runtime.waiting() : runtime.compute;
  }

  void lend_pools(StageWork& work) const {
    const Stage& stage = job_->plan().stages[stage_];
    work.scratch = &context_->runtime.buffers;
    work.cpu_outputs = stage.pins_outputs ? &job_->gpu()->pinned : work.scratch;
    if (!stage.stream) return;
    work.gpu_outputs = &job_->gpu()->device;
    const bool is_transfer =
        stage.stream == GpuStream::upload || stage.stream == GpuStream::download;
    work.recorder = std::make_shared<gpu::LaunchBatch>(*job_->gpu(), *work.scratch,
                                                       work.step->sample_ids.size(), is_transfer);
  }

  void finish_on_host(const std::shared_ptr<StageWork>& work) {
    if (!gpu_ || context_->cancelled) return forward(*work);
    const message::Launch launch{stage_, work, ctrl()};
    auto* batch = dynamic_cast<gpu::LaunchBatch*>(work->recorder.get());
    if (!batch->needs_engine()) return send(gpu_, launch);
    // The pipeline stops these threads before it lets go of the job.
    job_->gpu()->engine_callers.submit({
        .order = work->step->order,
        .run =
            [work, batch, runner = runner_, meters = job_->meters(), stage = stage_](std::size_t) {
              const auto begin = Meters::Clock::now();
              const gpu::TraceRange range(runner->head().vertex.name);
              batch->decode_on_engine([&](std::size_t index, const auto& action) {
                runner->attempt(*work, index, action);
              });
              meters->spend(stage, Meters::Use::waiting, work->step->order, begin);
            },
        .done = [gpu = gpu_, launch] { caf::anon_send(gpu, launch); },
    });
  }

  void forward(StageWork& work) {
    if (context_->cancelled) return;  // Some samples were never computed.
    work.recorder.reset();
    work.inputs.clear();
    std::vector<SharedBatch> outputs;
    outputs.reserve(work.outputs.size());
    std::int64_t bytes = 0;
    for (Batch& batch : work.outputs) {
      bytes += batch.size_bytes();
      outputs.push_back(std::make_shared<const Batch>(std::move(batch)));
    }
    job_->meters()->leave(stage_, std::ssize(work.step->sample_ids), bytes);
    for (const Route& route : routes_)
      send(route.receiver, message::Data{work.step, route.slot, outputs[route.output]});
  }

  std::shared_ptr<JobContext> context_;
  std::shared_ptr<const Job> job_;
  const StageRunner* runner_;
  std::size_t input_count_;
  std::size_t stage_;
  std::vector<Route> routes_;
  GpuActor gpu_;
  std::shared_ptr<SleepWatch> sleep_watch_;  // Only for a reader of files.
  std::unordered_map<std::int64_t, Join> joins_;
  SharedStep reading_;                              // Only for a stream.
  std::multimap<std::int64_t, SharedStep> unread_;  // By order.
};

}  // namespace

OperatorActor spawn_operator_actor(std::shared_ptr<JobContext> context,
                                   std::shared_ptr<const Job> job, std::size_t stage,
                                   std::vector<Route> routes, GpuActor gpu) {
  caf::actor_system& system = context->runtime.system();
  return system.spawn<StageActor>(std::move(context), std::move(job), stage, std::move(routes),
                                  std::move(gpu));
}

}  // namespace headrace

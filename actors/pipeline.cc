#include "actors/pipeline.h"

#include <caf/send.hpp>

#include <unordered_set>

#include "actors/local/coordinator.h"
#include "actors/local/runtime.h"
#include "core/system/log.h"
#include "engine/debug/debug_run.h"

namespace headrace {

namespace {

// Tells a job's nodes, for as long as it lives, that the consumer is waiting.
class Wanting {
 public:
  explicit Wanting(const Job& job) : job_(&job) { job.set_wanted(true); }
  Wanting(const Wanting&) = delete;
  Wanting& operator=(const Wanting&) = delete;
  ~Wanting() { job_->set_wanted(false); }

 private:
  const Job* job_;
};

}  // namespace

struct Pipeline::State {
  State(const RunOptions& options, Runtime* shared)
      : own_runtime(shared == nullptr
                        ? std::make_unique<Runtime>(thread_count(options),
                                                    options.memory_budget_bytes, options.cache)
                        : nullptr),
        runtime(own_runtime ? *own_runtime : *shared),
        context(std::make_shared<JobContext>(runtime)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  // The runtime's destructor then waits for every actor.
  ~State() {
    context->stop();
    if (job) job->writers() = {};
    if (coordinator) caf::anon_send_exit(coordinator, caf::exit_reason::user_shutdown);
  }

  // A consumer that never waits must not let the host run ahead of the GPU without end.
  void release_room(const Delivery& delivery) const {
    if (debug) return;
    const auto release =
        [to = coordinator, account = delivery.account,
         taken = message::Taken{delivery.seek_count}](const std::optional<std::string>& fault) {
          if (!fault) caf::anon_send(to, taken);  // The stage reports a fault.
        };
    if (delivery.device_work.empty()) return release(std::nullopt);
    job->gpu()->poller.watch({.events = delivery.device_work, .done = release});
  }

  std::optional<Delivery> take() {
    const Wanting wanting(*job);
    if (debug) return context->cancelled ? std::nullopt : debug->next();
    const std::int64_t epoch = checkpoint.position.epoch;
    if (job->options().waits_for_each_epoch && std::exchange(wanted_epoch, epoch) != epoch)
      caf::anon_send(coordinator, message::Want{epoch});
    const auto begin = Meters::Clock::now();
    std::optional<Delivery> delivery = context->outbox.pop(job->options().while_waiting);
    job->meters()->add_consumer_wait(begin);
    return delivery;
  }

  void seek(const Checkpoint& wanted) {
    const RunStart start = job->start_at(wanted);
    if (!context->outbox.restart()) return;
    checkpoint = start.checkpoint;
    error = nullptr;
    wanted_epoch = -1;
    debug ? debug->seek(start) : caf::anon_send(coordinator, message::Seek{start});
  }

  void record(const Delivery& delivery) {
    if (delivery.is_for_writers_only) return;
    checkpoint.position = delivery.next;
    checkpoint.samples_delivered += delivery.result.valid_count;
    passed_over_count += std::ssize(delivery.passed_over);
    for (const PassedOver& sample : delivery.passed_over) {
      if (!passed_over_ids.insert(sample.sample_id).second) continue;
      passed_over.push_back(sample);
      if (job->options().is_audit) continue;
      log_warning((job->options().on_error == OnError::skip ? "skipped: " : "replaced: ") +
                  sample.message);
    }
  }

  std::unique_ptr<Runtime> own_runtime;
  Runtime& runtime;
  std::shared_ptr<JobContext> context;
  CoordinatorActor coordinator;
  std::unique_ptr<DebugRun> debug;  // In place of the coordinator.

  std::shared_ptr<const Job> job;
  Checkpoint checkpoint;
  std::exception_ptr error;
  std::int64_t wanted_epoch = -1;
  std::vector<PassedOver> passed_over;
  std::unordered_set<std::int64_t> passed_over_ids;
  std::int64_t passed_over_count = 0;
};

Pipeline::Pipeline(Graph graph, RunOptions options, Registry registry, Runtime* runtime) {
  check_options(options);
  state_ = std::make_unique<State>(options, runtime);
  const std::function<void()> while_waiting = options.while_waiting;
  state_->coordinator =
      spawn_coordinator(state_->runtime.system(), state_->context,
                        {std::move(graph), std::move(registry), std::move(options)});
  state_->job = state_->context->outbox.wait_until_open(while_waiting);
  state_->job->set_wanted(false);
  state_->checkpoint = state_->job->start();
}

Pipeline Pipeline::debug(DefineStep define, std::int64_t batch_size, std::uint64_t seed,
                         RunOptions options, Registry registry) {
  check_options(options);
  auto state = std::make_unique<State>(options, nullptr);
  state->debug = std::make_unique<DebugRun>(
      std::move(define), EagerSetup{std::move(registry), std::move(options), state->runtime.buffers,
                                    batch_size, seed});
  state->job = state->debug->job();
  state->checkpoint = state->job->start();
  return Pipeline(std::move(state));
}

Pipeline::Pipeline(std::unique_ptr<State> state) : state_(std::move(state)) {}
Pipeline::Pipeline(Pipeline&&) noexcept = default;
Pipeline& Pipeline::operator=(Pipeline&&) noexcept = default;
Pipeline::~Pipeline() = default;

std::optional<StepResult> Pipeline::next_until(std::int64_t last_epoch) {
  while (!state_->error) {
    if (state_->checkpoint.position.epoch > last_epoch) return std::nullopt;
    std::optional<Delivery> delivery = state_->take();
    if (!delivery) return std::nullopt;
    state_->error = delivery->error;
    if (state_->error) break;
    state_->release_room(*delivery);
    try {
      state_->job->writers().write(*delivery);
    } catch (const Error&) {
      state_->error = std::current_exception();
      break;
    }
    state_->record(*delivery);
    if (delivery->result.size() > 0 && !delivery->is_for_writers_only)
      return std::move(delivery->result);
    // Steps that the consumer never sees can follow each other without a wait.
    if (const auto& while_waiting = state_->job->options().while_waiting) while_waiting();
  }
  std::rethrow_exception(state_->error);
}

void Pipeline::seek(std::int64_t epoch) {
  check_options({.first_epoch = epoch});
  state_->seek({.position = {epoch, 0}});
}

void Pipeline::seek(const Checkpoint& checkpoint) {
  state_->job->check_owner(checkpoint);
  state_->seek(checkpoint);
}

gpu::ConsumerStream Pipeline::consumer_stream(void* cuda_stream) const {
  const std::shared_ptr<gpu::Context>& context = state_->job->gpu();
  if (!context) throw Error("the pipeline uses no GPU");
  return {context, context->accelerator->adopt_stream(cuda_stream)};
}

StepResult Pipeline::to_host(StepResult step) {
  const std::shared_ptr<gpu::Context>& context = state_->job->gpu();
  if (!context) return step;
  for (std::size_t index = 0; index < step.outputs.size(); ++index) {
    try {
      step.outputs[index].batch = gpu::download(*context, step.outputs[index].batch);
    } catch (const Error& error) {
      const std::string message =
          plan().vertices[plan().outputs.at(index).port.vertex].vertex.describe() + ": " +
          error.what();
      if (owner_of(error) == FaultOwner::machine) throw MachineError(message);
      throw Error(message);
    }
  }
  return step;
}

void Pipeline::cancel() {
  state_->context->cancelled = true;
  state_->context->outbox.cancel();
}

const Checkpoint& Pipeline::checkpoint() const { return state_->checkpoint; }
const Plan& Pipeline::plan() const { return state_->job->plan(); }
const std::vector<PassedOver>& Pipeline::passed_over() const { return state_->passed_over; }
std::optional<std::int64_t> Pipeline::steps_per_epoch() const {
  return state_->job->sampler().steps_per_epoch();
}
std::int64_t Pipeline::passed_over_count() const { return state_->passed_over_count; }
Profile Pipeline::profile() const { return state_->job->profile(); }
BufferPool::Stats Pipeline::buffer_stats() const { return state_->runtime.buffers.stats(); }

BufferPool::Stats Pipeline::gpu_buffer_stats() const {
  return state_->job->gpu() ? state_->job->gpu()->device.stats() : BufferPool::Stats();
}

gpu::RouteCounts Pipeline::decode_routes() const {
  return state_->job->gpu() ? state_->job->gpu()->jpeg.counts() : gpu::RouteCounts();
}

const Dataset* Pipeline::dataset() const {
  const std::optional<Dataset>& dataset = state_->job->dataset();
  return dataset ? &*dataset : nullptr;
}

}  // namespace headrace

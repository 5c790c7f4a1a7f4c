#include "actors/local/fed_pipeline.h"

#include <condition_variable>
#include <map>
#include <mutex>

#include "actors/node/served_graph.h"

namespace headrace {
namespace {

// What the actors report. They may still do so after the pipeline is gone.
struct Reports {
  struct Open {
    std::weak_ptr<const Step> step;  // The step's memory counts toward the budget while it lives.
    std::optional<std::vector<SharedBatch>> results{};
  };

  template <typename Change>
  void update(const Change& change) {
    const std::scoped_lock lock(mutex);
    change();
    changed.notify_all();
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::weak_ptr<const Job> job;
  std::exception_ptr failure;
  std::map<std::int64_t, Open> steps;  // By ticket.
  std::int64_t last_ticket = 0;
};

}  // namespace

struct FedPipeline::State {
  explicit State(const RunOptions& options)
      : runtime(thread_count(options), options.memory_budget_bytes, options.cache) {}

  // The runtime's destructor waits for every actor, so it comes last.
  Runtime runtime;
  std::shared_ptr<Reports> reports = std::make_shared<Reports>();
  std::shared_ptr<const Job> job;
  std::unique_ptr<ServedGraph> graph;
};

FedPipeline::FedPipeline(Graph graph, RunOptions options, Registry registry) {
  check_options(options);
  state_ = std::make_unique<State>(options);
  const std::shared_ptr<Reports> reports = state_->reports;
  const std::function<void()> while_waiting = options.while_waiting;
  const auto opened = [reports](const std::shared_ptr<const Job>& job) {
    reports->update([&] { reports->job = job; });
  };
  const auto failed = [reports](const std::string& reason, bool is_machine_fault) {
    reports->update([&] {
      reports->failure = is_machine_fault ? std::make_exception_ptr(MachineError(reason))
                                          : std::make_exception_ptr(GraphError(reason));
    });
  };
  state_->graph = std::make_unique<ServedGraph>(state_->runtime, std::move(graph),
                                                std::move(registry), std::move(options),
                                                ServedGraph::Handlers{opened, failed}, false);
  while (!state_->job) {
    if (while_waiting) while_waiting();
    std::unique_lock lock(reports->mutex);
    reports->changed.wait_for(lock, std::chrono::milliseconds(50),
                              [&] { return reports->failure || !reports->job.expired(); });
    if (reports->failure) std::rethrow_exception(reports->failure);
    state_->job = reports->job.lock();
  }
  state_->job->set_wanted(false);
}

FedPipeline::~FedPipeline() = default;

std::int64_t FedPipeline::submit(std::int64_t epoch, std::vector<std::int64_t> sample_ids,
                                 std::vector<NamedBatch> feeds) {
  const Job& job = *state_->job;
  std::map<std::size_t, SharedBatch> by_stage;
  for (std::size_t stage = 0; stage < job.plan().stages.size(); ++stage) {
    const BoundNode& head = job.runner(stage).head();
    if (head.role() != Role::feed) continue;
    const auto fed = std::ranges::find(feeds, head.vertex.name, &NamedBatch::name);
    if (sample_ids.empty() || fed == feeds.end() || fed->batch.size() != sample_ids.size() ||
        !fits(fed->batch, head.outputs[0]))
      throw Error(head.vertex.describe() + ": the step has no batch that fits it");
    fed->batch.spec = head.outputs[0];
    by_stage[stage] = std::make_shared<const Batch>(std::move(fed->batch));
  }
  const auto step = std::make_shared<Step>();
  step->epoch = epoch;
  step->sample_ids = std::move(sample_ids);
  const std::shared_ptr<Reports> reports = state_->reports;
  reports->update([&] {
    step->id = step->order = ++reports->last_ticket;
    reports->steps[step->id] = {step};
  });
  state_->graph->run(step, std::move(by_stage),
                     [reports, ticket = step->id](std::vector<SharedBatch> results) {
                       reports->update([&] {
                         const auto open = reports->steps.find(ticket);
                         if (open != reports->steps.end())
                           open->second.results = std::move(results);
                       });
                     });
  return step->id;
}

std::optional<std::vector<Batch>> FedPipeline::take(std::int64_t ticket,
                                                    std::chrono::milliseconds patience) {
  Reports& reports = *state_->reports;
  const Job& job = *state_->job;
  const auto begin = Meters::Clock::now();
  job.set_wanted(true);
  std::unique_lock lock(reports.mutex);
  const bool has_news = reports.changed.wait_for(lock, patience, [&] {
    const auto open = reports.steps.find(ticket);
    return reports.failure || open == reports.steps.end() || open->second.results;
  });
  job.meters()->add_consumer_wait(begin);
  if (!has_news) return std::nullopt;
  if (reports.failure) std::rethrow_exception(reports.failure);
  const auto open = reports.steps.extract(ticket);
  lock.unlock();
  job.set_wanted(false);
  if (!open) throw Error("the step was abandoned");
  std::vector<Batch> outputs;
  for (const SharedBatch& batch : open.mapped().results.value()) outputs.push_back(*batch);
  outputs.resize(job.plan().outputs.size());
  return outputs;
}

void FedPipeline::abandon(std::int64_t ticket) {
  Reports& reports = *state_->reports;
  reports.update([&] {
    const auto open = reports.steps.extract(ticket);
    if (const SharedStep step = open ? open.mapped().step.lock() : nullptr)
      step->is_abandoned = true;
  });
}

Profile FedPipeline::profile() const { return state_->job->profile(); }

}  // namespace headrace

#include "tests/net/threadless_step.h"

#include <algorithm>
#include "engine/stages/stage_execution.h"

namespace headrace::test {
namespace {

class Flow : public std::enable_shared_from_this<Flow> {
 public:
  Flow(const Job& job, BufferPool& pool, SharedStep step, OnResults done)
      : job_(&job),
        pool_(&pool),
        step_(std::move(step)),
        done_(std::move(done)),
        has_begun_(job.plan().stages.size()) {}

  void feed(std::size_t stage, SharedBatch batch) {
    has_begun_[stage] = true;
    edges_[job_->plan().stages[stage].outputs.front()] = std::move(batch);
  }

  // Stages come after those that they read, so one pass runs all that can run.
  void advance() {
    const Plan& plan = job_->plan();
    for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
      if (!has_begun_[stage] && has_all(plan.stages[stage].inputs)) begin(stage);
    }
    if (done_ && has_all(plan.results)) std::exchange(done_, nullptr)(gather(plan.results));
  }

 private:
  bool has_all(const std::vector<Port>& ports) const {
    return std::ranges::all_of(ports, [&](Port port) { return edges_.contains(port); });
  }

  std::vector<SharedBatch> gather(const std::vector<Port>& ports) const {
    std::vector<SharedBatch> batches;
    batches.reserve(ports.size());
    for (const Port port : ports) batches.push_back(edges_.at(port));
    return batches;
  }

  void begin(std::size_t stage) {
    has_begun_[stage] = true;
    const StageRunner& runner = job_->runner(stage);
    const auto execution = std::make_shared<StageExecution>(runner, *pool_, nullptr, step_,
                                                            gather(runner.stage().inputs));
    if (runner.remote() == nullptr) return keep(runner, execution->run_to_end());
    // A remote part spreads no samples.
    execution->compute(nullptr, [self = shared_from_this(), execution] {
      self->keep(execution->runner(), execution->take_outputs());
      self->advance();
    });
  }

  void keep(const StageRunner& runner, const std::vector<SharedBatch>& outputs) {
    auto batch = outputs.begin();
    for (const Port port : runner.stage().outputs) edges_[port] = *batch++;
  }

  const Job* job_;
  BufferPool* pool_;
  SharedStep step_;
  OnResults done_;
  std::vector<bool> has_begun_;
  std::map<Port, SharedBatch> edges_;
};

}  // namespace

void run_step(const Job& job, BufferPool& pool, SharedStep step,
              const std::map<std::size_t, SharedBatch>& feeds, OnResults done) {
  const auto flow = std::make_shared<Flow>(job, pool, std::move(step), std::move(done));
  for (const auto& [stage, batch] : feeds) flow->feed(stage, batch);
  flow->advance();
}

}  // namespace headrace::test

#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/debug/call_record.h"
#include "engine/debug/eager_stage.h"
#include "engine/debug_graph.h"
#include "engine/steps/step_scheduler.h"

namespace headrace {

// Takes the coordinator's place in debug mode. The graph of the first step makes an ordinary job,
// whose scheduler chooses the samples and applies the error policy; only the computing differs.
class DebugRun {
 public:
  // Runs the first step.
  DebugRun(DefineStep define, EagerSetup setup);
  DebugRun(const DebugRun&) = delete;
  DebugRun& operator=(const DebugRun&) = delete;
  ~DebugRun() { job_->stop(); }

  const std::shared_ptr<const Job>& job() const { return job_; }
  std::optional<Delivery> next();
  void seek(const RunStart& start);

  // The rest is for DebugGraph.
  EagerSetup& setup() { return setup_; }
  // As far as can be told without a job. `reader` may be null.
  SharedStep first_step(const StageRunner* reader) const;
  // Opens the GPU if `vertex` wants one. Throws GraphError if it needs one and there is none.
  bool has_gpu_for(const Vertex& vertex);
  // The operator at that place in the graph. It is made anew only if the vertex has changed.
  const EagerStage& stage(std::size_t index, const BoundNode& node);
  // Records the call in the first step, and holds it to that record in later ones.
  void check_call(std::size_t index, CallRecord call);

 private:
  std::unique_ptr<DebugGraph> run_pass(const SharedStep& step);
  std::vector<SharedBatch> results_of(const SharedStep& step);
  std::unique_ptr<EagerStage> make_stage(BoundNode node);
  // Runs a step, and all further rounds of it.
  void compute(SharedStep step);
  // Making a reader lists its dataset. That is done on another thread, so that `while_waiting` can
  // end it.
  void list_interruptibly(const std::function<void()>& listing);

  std::atomic<bool> cancelled_ = false;  // Operators refer to it, so it is destroyed last.
  DefineStep define_;
  EagerSetup setup_;
  Position start_;
  std::shared_ptr<StreamBuffer> streams_;
  std::optional<std::string> why_no_gpu_;
  std::vector<std::unique_ptr<EagerStage>> stages_;
  std::vector<CallRecord> calls_;
  std::unique_ptr<DebugGraph> first_pass_;  // Until its step is delivered.
  std::shared_ptr<const Job> job_;
  std::optional<StepScheduler> scheduler_;
};

}  // namespace headrace

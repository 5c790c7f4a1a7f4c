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

// Takes the coordinator's place in debug mode. Each step is computed by one *pass*, which is a call
// of the user's function with a new DebugGraph. The graph of the first pass is also made into an
// ordinary Job. A scheduler for that job chooses the samples and applies the error policy, so the
// stream is the same as with actors.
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
  // Works out the samples of the first step, which must run before there is a job to ask. `reader`
  // is null until the user's function has added one, and the result is then only a guess.
  SharedStep first_step(const StageRunner* reader) const;
  // Opens the GPU if `vertex` wants one. Throws GraphError if it needs one and there is none.
  bool has_gpu_for(const Vertex& vertex);
  // Returns the stage for vertex `index`. Stages are kept from step to step, and one is made anew
  // only if its vertex has changed.
  const EagerStage& stage(std::size_t index, const BoundNode& node);
  // In the first step, records the call. In later steps, throws GraphError if it differs from that.
  void check_call(std::size_t index, CallRecord call);

 private:
  std::unique_ptr<DebugGraph> run_pass(const SharedStep& step);
  std::vector<SharedBatch> results_of(const SharedStep& step);
  std::unique_ptr<EagerStage> make_stage(BoundNode node);
  // Runs a step, and all further rounds of it.
  void compute(SharedStep step);
  // Runs `listing`, which may take long since making a reader lists its dataset. It runs on another
  // thread, so that this one can call `while_waiting` and cancel the listing if that throws.
  void list_interruptibly(const std::function<void()>& listing);

  std::atomic<bool> cancelled_ = false;  // Operators refer to it, so it is destroyed last.
  DefineStep define_;
  EagerSetup setup_;
  Position start_;
  std::shared_ptr<StreamBuffer> streams_;
  std::optional<std::string> why_no_gpu_;
  std::vector<std::unique_ptr<EagerStage>> stages_;
  std::vector<CallRecord> calls_;
  // Kept until the scheduler issues the same samples, so that they are not computed twice.
  std::unique_ptr<DebugGraph> first_pass_;
  std::shared_ptr<const Job> job_;
  std::optional<StepScheduler> scheduler_;
};

}  // namespace headrace

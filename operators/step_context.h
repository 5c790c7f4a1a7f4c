#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "operators/sample_context.h"
#include "operators/step.h"

namespace headrace {

using StepDone = std::function<void()>;
// Computes one sample, under the rules of Operator::run.
using SampleTask = std::function<void(SampleContext&)>;
// Runs a task for the samples of a step, on the job's threads or on the caller's.
using SampleSpreader = std::function<void(std::shared_ptr<StageWork>, SampleTask, StepDone)>;

// An operator's view of one step. It is valid during Operator::run_step; the step's data stays
// valid until that says it is done.
class StepContext {
 public:
  StepContext(std::shared_ptr<StageWork> work, const BoundNode& node, const SampleSpreader& spread)
      : work_(std::move(work)), node_(&node), spread_(&spread) {}

  // The places in the step of the samples that have all their inputs, in order. The others are bad,
  // or took another branch.
  std::vector<std::size_t> sound_places() const;
  // An input of all samples. The schema must say `mixes_batch`, which is what makes the runtime
  // keep steps whole through replacements and retries.
  const Batch& input(int index) const;

  // Makes room for the outputs, runs `task` for each sound sample within the memory budget, turns
  // its errors into gaps, and then calls `done`.
  void for_each_sample(SampleTask task, StepDone done) const {
    (*spread_)(work_, std::move(task), std::move(done));
  }
  // For an operator that fills the outputs, and their gaps, by itself.
  const std::shared_ptr<StageWork>& work() const { return work_; }

 private:
  std::shared_ptr<StageWork> work_;
  const BoundNode* node_;
  const SampleSpreader* spread_;
};

}  // namespace headrace

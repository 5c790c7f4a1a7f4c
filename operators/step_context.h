#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "operators/sample_context.h"
#include "operators/step.h"

namespace headrace {

using StepDone = std::function<void()>;

// Where the engine runs the samples of one stage: on the job's threads, or on the caller's.
class SampleSpreader {
 public:
  virtual ~SampleSpreader() = default;

  virtual void run(std::shared_ptr<StageWork> work, SampleTask task, StepDone done) const = 0;
  virtual void start(std::shared_ptr<StageWork> work, SampleStart start, StepDone done) const = 0;
  virtual void note_wait(const StageWork& /*work*/, std::chrono::steady_clock::time_point /*begin*/,
                         const std::string& /*track*/) const {}
};

// An operator's view of one step. It may be copied and used from any thread until the step is done.
class StepContext {
 public:
  StepContext(std::shared_ptr<StageWork> work, const BoundNode& node,
              std::shared_ptr<const SampleSpreader> spreader)
      : work_(std::move(work)), node_(&node), spreader_(std::move(spreader)) {}

  std::int64_t epoch() const { return work_->step->epoch; }
  const std::vector<std::int64_t>& sample_ids() const { return work_->step->sample_ids; }
  // Returns the indexes of the samples that have all their inputs, in order. The others have a gap,
  // because they failed earlier or took another branch.
  std::vector<std::size_t> sound_places() const;
  // Returns that input for all samples of the step. The schema must set `mixes_batch`, so that the
  // engine computes the whole step again after a replacement or a retry.
  const Batch& input(int index) const;
  Counters& counters() const { return *work_->counters; }
  // Counts the time since `begin` as waiting, for work that was done elsewhere. A trace shows it on
  // `track`.
  void note_wait(std::chrono::steady_clock::time_point begin, const std::string& track) const {
    spreader_->note_wait(*work_, begin, track);
  }

  // An operator must finish each step through one of the next three functions.
  //
  // Makes room for the outputs, runs `task` for each sound sample within the memory budget, turns
  // its errors into gaps, and then calls `done`.
  void for_each_sample(SampleTask task, StepDone done) const {
    spreader_->run(work_, std::move(task), std::move(done));
  }
  // Like `for_each_sample`, for samples that wait in the middle. See SampleStart.
  void start_each_sample(SampleStart start, StepDone done) const {
    spreader_->start(work_, std::move(start), std::move(done));
  }
  // For an operator that fills the outputs and their gaps by itself, and then calls `done` itself.
  const std::shared_ptr<StageWork>& work() const { return work_; }

 private:
  std::shared_ptr<StageWork> work_;
  const BoundNode* node_;
  std::shared_ptr<const SampleSpreader> spreader_;
};

}  // namespace headrace

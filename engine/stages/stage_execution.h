#pragma once

#include <memory>
#include <vector>

#include "engine/stages/stage_runner.h"
#include "gpu/context.h"

namespace headrace {

namespace gpu {
class LaunchBatch;
}

// One step at one stage, from its inputs to its outputs. It goes through these phases in order:
//
//   compute            The operator runs on the host. On a GPU it only records its work.
//   do_blocking_work   Only if `has_blocking_work`. It waits for nvJPEG's hardware engine.
//   launch             Only if `uses_gpu`. Queues the recorded work on a CUDA stream.
//   report_findings    After that. Gives a gap to each sample that the device found bad.
//                      If that leaves blocking work, such as a JPEG that the CPU must decode after
//                      all, these three phases are repeated.
//   take_outputs
//
// In graph mode the actors call each phase on the thread that suits it. Debug mode calls
// `run_to_end`, which does them all on one. No phase throws for a failure of the work, which
// becomes gaps. Make it with std::make_shared.
class StageExecution : public std::enable_shared_from_this<StageExecution> {
 public:
  // `gpu` may be null if the plan uses none. It, `runner` and `buffers` must outlive all phases.
  StageExecution(const StageRunner& runner, BufferPool& buffers, gpu::Context* gpu, SharedStep step,
                 std::vector<SharedBatch> inputs);
  StageExecution(const StageExecution&) = delete;
  StageExecution& operator=(const StageExecution&) = delete;
  ~StageExecution();

  const StageRunner& runner() const { return *runner_; }
  const SharedStep& step() const { return work_.step; }
  // True if computing it costs less than handing it to another thread.
  bool is_trivial() const { return !runner_->is_stream() && runner_->is_trivial(work_); }

  // Returns at once. `done` is called from any thread.
  void compute(std::shared_ptr<const SampleSpreader> spreader, const StepDone& done);
  // The same with every sample on this thread. It returns when the operator is done.
  void compute_here();

  bool uses_gpu() const { return launch_ != nullptr; }
  bool has_blocking_work() const;
  void do_blocking_work();
  // Makes `stream` if it is null. The result holds the memory that the device uses, and must be
  // kept until its events are done.
  gpu::Poller::Watch launch(std::unique_ptr<gpu::Stream>& stream);
  // True if the next phases must wait for those events. Otherwise later stages wait on the device.
  bool must_await_device() const;
  void report_findings();

  std::vector<SharedBatch> take_outputs();

  // Throws Error if the device faults.
  std::vector<SharedBatch> run_to_end();

 private:
  // Returns the first failure.
  std::exception_ptr enqueue(std::unique_ptr<gpu::Stream>& stream, gpu::Poller::Watch& watch);

  const StageRunner* runner_;
  gpu::Context* gpu_;
  StageWork work_;
  std::unique_ptr<gpu::LaunchBatch> launch_;  // The recorder of `work_`.
};

}  // namespace headrace

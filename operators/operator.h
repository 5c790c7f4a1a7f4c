#pragma once

#include "operators/resources.h"
#include "operators/sample_context.h"
#include "operators/source.h"
#include "operators/step_context.h"

namespace headrace {

class ImageOperator;
class RemotePart;
class Sink;

// The code of one vertex of a graph. Its unit of work is the step: all samples of one batch. Derive
// from it to see a whole batch, or to have work done elsewhere without holding a thread. To compute
// each sample on its own, derive from Operator.
//
// The constructor takes a BoundNode, which outlives the operator.
class StepOperator {
 public:
  StepOperator() = default;
  StepOperator(const StepOperator&) = delete;
  StepOperator& operator=(const StepOperator&) = delete;
  virtual ~StepOperator() = default;

  // Starts a step. It runs on an actor's thread, so it must return quickly, and several steps may
  // be under way at once. It must either throw, which fails every sample, or make sure that `done`
  // is called exactly once, from any thread.
  virtual void run_step(const StepContext& step, StepDone done) const = 0;

  // The engine calls these to find the other interfaces that an operator implements. An operator
  // that implements one must override its function, which otherwise returns null.
  virtual const Source* as_source() const { return nullptr; }
  virtual const Sink* as_sink() const { return nullptr; }
  virtual const ImageOperator* as_image_operator() const { return nullptr; }
  virtual RemotePart* as_remote_part() const { return nullptr; }

  // For an operator that has its steps computed elsewhere. The engine keeps at least this many
  // steps under way, unless the user has set a memory budget.
  virtual int steps_at_once() const { return 1; }
  // Called when the job ends. Such an operator must drop its steps, and call no `done` afterwards.
  virtual void stop() const {}
};

// An operator that computes each sample on its own, as nearly all do.
class Operator : public StepOperator {
 public:
  // Computes one sample, using only its inputs, its arguments and its random stream. Many threads
  // call this at once. It may be called again for a sample that it did not finish, because memory
  // was short or the machine had a fault. Throw SampleError for a bad sample, and MachineError for
  // a fault of the machine. Any other exception stops the job.
  virtual void run(SampleContext& sample) const = 0;

  void run_step(const StepContext& step, StepDone done) const final;
};

}  // namespace headrace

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

  // Starts a step, and returns quickly. Several steps may be under way at once. It must either
  // throw, which fails every sample, or see to it that `done` is called once, from any thread.
  virtual void run_step(const StepContext& step, StepDone done) const = 0;

  // What else an operator may be to the engine. Each gives null if it is not.
  virtual const Source* as_source() const { return nullptr; }
  virtual const Sink* as_sink() const { return nullptr; }
  virtual const ImageOperator* as_image_operator() const { return nullptr; }
  virtual RemotePart* as_remote_part() const { return nullptr; }
};

// An operator that computes each sample on its own, as nearly all do.
class Operator : public StepOperator {
 public:
  // Computes one sample from its inputs, arguments and random stream alone. Many threads call it
  // at once, and it may be called again for a sample that it did not finish. SampleError blames the
  // sample and MachineError the machine; any other exception stops the job.
  virtual void run(SampleContext& sample) const = 0;

  void run_step(const StepContext& step, StepDone done) const final;
};

}  // namespace headrace

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "graph/plan.h"
#include "operators/operator.h"
#include "operators/registry.h"
#include "operators/step.h"

namespace headrace {

class ImageOperator;

// Runs the operators of one stage on samples. It has no thread and no state of its own, and after
// construction it never throws: every failure becomes a gap on the sample.
class StageRunner {
 public:
  // `plan` must outlive it.
  StageRunner(const Plan& plan, const Stage& stage, const Registry& registry,
              const Resources& resources);

  // Gives the step to the operator, which hands its samples to `spread` or computes them itself.
  void run_step(const std::shared_ptr<StageWork>& work, const SampleSpreader& spread,
                const StepDone& done) const;
  // The same with every sample on this thread. It returns when the step is done.
  void run_here(const std::shared_ptr<StageWork>& work) const;

  // For spreaders. `prepare` makes room for the outputs: one buffer for all samples of an output
  // whose shape is fixed. Then `run` computes one sample, and after `forget` it may do so again.
  void prepare(StageWork& work) const;
  void run(StageWork& work, std::size_t index, const SampleTask& task) const;
  static void forget(StageWork& work, std::size_t index);

  // Runs `action` for a sample that has no gap, and gaps it if that throws.
  void attempt(StageWork& work, std::size_t index, const std::function<void()>& action) const;

  // True if `work` costs less than handing it to another thread.
  bool is_trivial(const StageWork& work) const;
  // What `prepare` takes.
  std::int64_t fixed_output_bytes(const StageWork& work) const;
  // False if running a sample twice could have two effects or two results.
  bool can_run_again() const;

  // The names of its vertices.
  const std::string& label() const { return label_; }
  const BoundNode& head() const { return *wirings_.front().node; }
  const Operator& first_operator() const { return *operators_.front(); }
  RemotePart* remote() const { return operators_.front()->remote(); }
  const Dataset* dataset() const { return operators_.front()->dataset(); }
  bool is_stream() const { return dataset() != nullptr && !dataset()->size; }

 private:
  template <typename Action>
  void guard(StageWork& work, std::size_t index, const Action& action) const;
  // Keeps `active` at the member that is running, for the error message.
  void run_fused(StageWork& work, std::size_t index, std::size_t& active) const;
  void gap(StageWork& work, std::size_t index, std::size_t member,
           const std::exception& error) const;
  void make_places(StageWork& work) const;

  std::vector<std::unique_ptr<Operator>> operators_;
  std::vector<const ImageOperator*> fused_;  // Empty unless there are several operators.
  std::vector<VertexWiring> wirings_;
  std::vector<TensorSpec> output_specs_;
  std::int64_t fixed_sample_bytes_ = 0;
  std::string label_;
  bool is_split_ = false;  // It makes no tensors of its own.
  bool is_merge_ = false;
};

}  // namespace headrace

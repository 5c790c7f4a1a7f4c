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

// A sample between the two halves of StepContext::start_each_sample. It must not move meanwhile.
struct StartedSample {
  SampleContext sample;
  SampleTask rest{};
};

// Holds the operators of one stage, and runs them on samples. It has no thread, and after
// construction it never throws: every failure becomes a gap in the sample's place.
class StageRunner {
 public:
  // `plan` must outlive it.
  StageRunner(const Plan& plan, const Stage& stage, const Registry& registry,
              const Resources& resources);

  // Gives the step to the operator, which hands its samples to `spreader` or computes them itself.
  void run_step(const std::shared_ptr<StageWork>& work,
                std::shared_ptr<const SampleSpreader> spreader, const StepDone& done) const;

  // For spreaders. `prepare` makes room for the outputs: one buffer for all samples of an output
  // whose shape is fixed. Then `run` computes one sample, and after `forget` it may do so again.
  void prepare(StageWork& work) const;
  void run(StageWork& work, std::size_t index, const SampleTask& task) const;
  static void forget(StageWork& work, std::size_t index);
  // The samples that one thread should run in turn, if there are any.
  std::vector<Bundle> find_bundles(const StageWork& work) const;
  // `run` in two halves. Null if the sample has a gap, and then `ready` is never called.
  std::unique_ptr<StartedSample> start(StageWork& work, std::size_t index, const SampleStart& start,
                                       SampleReady ready) const;
  // False if the sample waits once more. Then `ready` is called, and this must be again.
  bool finish(StageWork& work, StartedSample& started, SampleReady ready) const;

  // Runs `action` for a sample that has no gap, and gives it one if that throws.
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
  const Stage& stage() const { return *stage_; }
  const StepOperator& first_operator() const { return *operators_.front(); }
  Counters& counters() const { return *counters_; }
  // These three are null for an operator of another kind.
  RemotePart* remote() const { return first_operator().as_remote_part(); }
  const Source* source() const { return first_operator().as_source(); }
  const Dataset* dataset() const { return source() != nullptr ? &source()->dataset() : nullptr; }
  bool is_stream() const { return dataset() != nullptr && !dataset()->size; }

 private:
  template <typename Action>
  void guard(StageWork& work, std::size_t index, const Action& action) const;
  // Keeps `active` at the member that is running, for the error message.
  void run_fused(StageWork& work, std::size_t index, std::size_t& active) const;
  void fail(StageWork& work, std::size_t index, std::size_t member,
            const std::exception& error) const;
  // False if the sample is not to be computed, and has a gap that says why.
  bool admit(StageWork& work, std::size_t index) const;
  void make_places(StageWork& work) const;

  const Stage* stage_;
  std::vector<std::unique_ptr<StepOperator>> operators_;
  std::unique_ptr<Counters> counters_ = std::make_unique<Counters>();
  std::vector<const ImageOperator*> fused_;  // Empty unless there are several operators.
  std::vector<VertexWiring> wirings_;
  std::vector<TensorSpec> output_specs_;
  std::int64_t fixed_sample_bytes_ = 0;
  std::string label_;
  bool is_split_ = false;  // It makes no tensors of its own.
  bool is_merge_ = false;
};

}  // namespace headrace

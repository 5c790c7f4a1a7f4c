#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include <memory>
#include "graph/builder.h"
#include "graph/plan.h"
#include "operators/operator.h"

namespace headrace {

class DebugRun;
class DevicePlacer;
struct OperandRecord;

// The builder of one step in debug mode. It runs each operator as it is added, and holds each call
// to what it was in the first step.
class DebugGraph final : private BuildObserver, public GraphBuilder {
 public:
  ~DebugGraph() override;

  // The samples of `edge`, on the CPU. If it was made in a branch, those are the ones that took
  // it. A sample that failed has a gap.
  Batch data(const Edge& edge);

  // A batch of the caller's own: one CPU tensor for each sample of the step, or of the branch.
  Edge batch(const std::vector<Tensor>& samples, const std::string& layout = "",
             const SourceLocation& where = SourceLocation::here());

  // Functions may be added here, before the call that needs them.
  Resources& resources();

 private:
  friend class DebugRun;

  // Without a `step`, it is the first, whose samples are known only once a reader is.
  DebugGraph(DebugRun& run, const SharedStep& step);

  void calling(const Vertex& subject, const std::vector<Operand>& inputs,
               const std::vector<Keyword>& keywords) override;
  void grew(const Graph& graph) override;

  OperandRecord describe(const Operand& operand, const std::string& role, bool is_argument) const;
  void run_vertex(std::size_t index);
  BoundNode bind(const Vertex& vertex) const;
  // Lines annotations up with the images that have been decoded so far.
  void line_up_so_far();
  void follow_reader(std::size_t index);
  const SharedBatch& batch_at(Port placed) const { return values_[placed.vertex][placed.output]; }
  SharedBatch copy_of(Port placed, std::size_t output) const;
  // The batches that `plan` ends a step with.
  std::vector<SharedBatch> results_for(const Plan& plan) const;

  DebugRun& run_;
  SharedStep step_;
  bool awaits_reader_;
  std::size_t call_count_ = 0;
  std::unique_ptr<DevicePlacer> placer_;
  std::vector<BoundNode> bound_;  // By placed vertex, as are the values.
  std::vector<std::vector<SharedBatch>> values_;
  std::map<std::string, SharedBatch> given_;    // By vertex name.
  std::map<std::string, std::string> misfits_;  // Why a given batch has the wrong size.
  std::shared_ptr<const SampleGap> ended_;      // Set if a stream had nothing for this step.
};

// Adds the operators and the outputs of one step.
using DefineStep = std::function<void(DebugGraph&)>;

}  // namespace headrace

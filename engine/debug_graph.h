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

// The builder of one step in debug mode. It runs each operator as soon as that is added, and checks
// that each call is the same as it was in the first step.
class DebugGraph final : private BuildObserver, public GraphBuilder {
 public:
  ~DebugGraph() override;

  // Returns the samples of `edge`, on the CPU. For an edge that was made in a branch, these are
  // only the samples that took the branch. A sample that failed has a gap.
  Batch data(const Edge& edge);

  // Makes an edge from the caller's own data. `samples` must hold one CPU tensor for each sample of
  // the step or, inside a branch, for each sample that took the branch.
  Edge batch(const std::vector<Tensor>& samples, const std::string& layout = "",
             const SourceLocation& where = SourceLocation::here());

  // The function of an operator may be added here, at any time before that operator is called.
  Resources& resources();

 private:
  friend class DebugRun;

  // A null `step` means the first step. Its samples depend on the dataset, so they are only a guess
  // until a reader has been added.
  DebugGraph(DebugRun& run, const SharedStep& step);

  void calling(const Vertex& subject, const std::vector<Operand>& inputs,
               const std::vector<Keyword>& keywords) override;
  void grew(const Graph& graph) override;

  OperandRecord describe(const Operand& operand, const std::string& role, bool is_argument) const;
  void run_vertex(std::size_t index);
  BoundNode bind(const Vertex& vertex) const;
  // Runs the pass of graph/passes/line_up.h on the vertices so far. If that changes one, it and all
  // later vertices are run again.
  void line_up_so_far();
  void follow_reader(std::size_t index);
  const SharedBatch& batch_at(Port placed) const { return values_[placed.vertex][placed.output]; }
  SharedBatch copy_of(Port placed, std::size_t output) const;
  // Returns this step's batch for each of `plan.results`.
  std::vector<SharedBatch> results_for(const Plan& plan) const;

  DebugRun& run_;
  SharedStep step_;
  bool awaits_reader_;
  std::size_t call_count_ = 0;
  std::unique_ptr<DevicePlacer> placer_;
  // This and `values_` are indexed like the vertices of `placer_`, which include the transfers.
  std::vector<BoundNode> bound_;
  std::vector<std::vector<SharedBatch>> values_;
  // The batches that were passed to `batch`, by the name of their vertex.
  std::map<std::string, SharedBatch> given_;
  // For each of those that has the wrong number of samples, the message to give when it is used.
  std::map<std::string, std::string> misfits_;
  std::shared_ptr<const SampleGap> ended_;  // Set if a streaming source had ended before this step.
};

// Adds the operators and the outputs of one step.
using DefineStep = std::function<void(DebugGraph&)>;

}  // namespace headrace

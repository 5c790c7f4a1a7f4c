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
// construction it never throws: every failure becomes a mark on the sample.
class StageRunner {
 public:
  // `plan` must outlive it.
  StageRunner(const Plan& plan, const Stage& stage, const Registry& registry,
              const Resources& resources);

  // Makes room for the outputs. An output of fixed shape gets one buffer for the whole batch.
  void prepare(StageWork& work) const;
  void run(StageWork& work, std::size_t index) const;

  // Runs `action` for a sample that has no mark, and marks it if that throws.
  void attempt(StageWork& work, std::size_t index, const std::function<void()>& action) const;

  // True if prepared `work` costs less than handing it to another thread.
  bool is_trivial(const StageWork& work) const;

  // The names of its nodes.
  const std::string& label() const { return label_; }
  const BoundNode& first_node() const { return *wirings_.front().node; }
  const Operator& first_operator() const { return *operators_.front(); }
  RemotePart* remote() const { return operators_.front()->remote(); }
  const Dataset* dataset() const { return operators_.front()->dataset(); }
  bool is_stream() const { return dataset() != nullptr && !dataset()->size; }

 private:
  template <typename Action>
  void guard(StageWork& work, std::size_t index, const Action& action) const;
  // Keeps `active` at the member that is running, for the error message.
  void run_members(StageWork& work, std::size_t index, std::size_t& active) const;
  void mark(StageWork& work, std::size_t index, std::size_t member, SampleMark::Kind kind,
            const char* reason) const;

  std::vector<std::unique_ptr<Operator>> operators_;
  std::vector<const ImageOperator*> fused_;  // Empty unless there are several operators.
  std::vector<NodeWiring> wirings_;
  std::vector<TensorSpec> output_specs_;
  std::string label_;
  bool is_split_ = false;  // It makes no tensors of its own.
  bool is_merge_ = false;
};

}  // namespace headrace

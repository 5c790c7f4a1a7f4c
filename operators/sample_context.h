#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "core/random.h"
#include "graph/bound_node.h"
#include "graph/plan.h"
#include "operators/step.h"

namespace headrace {

// A numeric argument that may differ per sample. Make it once, in the operator's constructor.
class SampleArgument {
 public:
  SampleArgument(const BoundNode& node, const std::string& name);

  bool has_value() const { return source_ >= 0 || !constant_.empty(); }

 private:
  friend class SampleContext;

  const ArgumentSpec* spec_;
  int source_ = -1;  // Its place among the node's sources, if it comes from one.
  std::vector<double> constant_;
};

// Where one vertex of a stage finds its data in a StageWork.
struct VertexWiring {
  const BoundNode* node = nullptr;
  int first_source = 0;  // The node's source n is the stage's input `first_source + n`.
  int source_count = 0;
  int decision_output = -1;
};

// An operator's view of one sample.
class SampleContext {
 public:
  SampleContext(StageWork& work, const VertexWiring& wiring, std::size_t index)
      : work_(&work), wiring_(&wiring), index_(index) {}

  std::int64_t epoch() const { return work_->step->epoch; }
  std::int64_t sample_id() const { return work_->step->sample_ids[index_]; }
  // A fresh stream, which depends only on the seed, the operator's name, the epoch and the sample.
  RandomStream random() const { return {wiring_->node->random_key, epoch(), sample_id()}; }

  int input_count() const { return static_cast<int>(wiring_->node->inputs.size()); }
  const Tensor& input(int index) const;

  // For a merge: false if the sample took the other branch.
  bool has_input(int index) const;
  // For a split: gives that output the first input as it is, and leaves the sample out of the
  // other.
  void route_to(int output);

  // For `feed`: what the client sent.
  const Tensor& fed() const { return source(0); }

  // The argument must have a value.
  std::vector<double> numbers(const SampleArgument& argument) const;
  double number(const SampleArgument& argument) const;
  // The same by name, which costs a lookup.
  std::vector<double> numbers(const std::string& argument) const {
    return numbers(SampleArgument(node(), argument));
  }
  double number(const std::string& argument) const { return numbers(argument).front(); }
  std::int64_t integer(const std::string& argument) const {
    return saturate_cast<std::int64_t>(number(argument));
  }
  const BoundNode& node() const { return *wiring_->node; }

  // The tensor to fill. Call it once per output, with a shape that the inferred spec admits.
  Tensor& allocate_output(int index, const Shape& shape);
  // Allocate an output and fill it. Throws Error unless there is one value for each element.
  template <typename T>
  void set_output(int index, const Shape& shape, std::span<const T> values) {
    check_count(shape, values.size());
    std::copy(values.begin(), values.end(),
              allocate_output(index, shape).mutable_values<T>().begin());
  }
  void set_output(int index, std::string_view bytes) {
    set_output<std::uint8_t>(index, {std::ssize(bytes)},
                             {reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()});
  }
  // Makes `tensor` that output, in place of `allocate_output`. Nobody may change its elements
  // afterwards. They are not copied, unless the batch must lie in one buffer, as it does when the
  // output's shape is fixed, or in pinned memory for a GPU. Only for operators on the CPU.
  void adopt_output(int index, Tensor tensor);
  // For working memory. It may wait for other samples to end, so hold no lock that they need.
  BufferPool& pool() const { return *work_->scratch; }
  // Working memory on the operator's device.
  Tensor scratch(DType dtype, const Shape& shape) const {
    return recorder() != nullptr ? recorder()->scratch(index_, dtype, shape)
                                 : pool().take(dtype, shape);
  }

  // Null on the CPU. On a GPU, tensors cannot be touched, and all work goes through this.
  GpuRecorder* recorder() const { return work_->recorder; }
  std::size_t index() const { return index_; }

  // For what the operator wants its profile to show: `sample.counters().add("cache_hits")`.
  Counters& counters() const { return *work_->counters; }

  // Names the file that this sample comes from, for this and all later error messages.
  void set_origin(std::string origin);
  // For a streamed source: this epoch has no such sample.
  void end_stream();

  // Calls `take` in the first instance of a relation group, and gives the others its result.
  // The schema must set `shares_decision`.
  template <typename Take>
  auto decide(const Take& take) {
    using Decision = decltype(take());
    static_assert(std::is_trivially_copyable_v<Decision> && sizeof(Decision) <= kDecisionBytes);
    Decision decision{};
    if (wiring_->node->vertex.decision) {
      std::memcpy(&decision, source(wiring_->source_count - 1).bytes().data(), sizeof(decision));
      return decision;
    }
    decision = take();
    if (wiring_->decision_output >= 0) {
      std::memcpy(slot(wiring_->decision_output).tensor.mutable_bytes().data(), &decision,
                  sizeof(decision));
    }
    return decision;
  }

  // Throws Error if the operator returned without allocating every output.
  void check_complete() const;

 private:
  const TensorSpec& checked_spec(int output, const Shape& shape) const;
  static void check_count(const Shape& shape, std::size_t count);
  const Tensor& source(int index) const {
    return (*work_->inputs[wiring_->first_source + index])[index_];
  }
  Sample& slot(int output) const { return work_->outputs[output].samples[index_]; }

  StageWork* work_;
  const VertexWiring* wiring_;
  std::size_t index_;
  std::size_t allocated_count_ = 0;
};

}  // namespace headrace

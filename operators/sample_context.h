#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>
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
  // Its index among the vertex's sources, or -1 if it does not come from an edge.
  int source_ = -1;
  std::vector<double> constant_;
};

// Where one vertex of a stage finds its data in a StageWork.
struct VertexWiring {
  const BoundNode* node = nullptr;
  int first_source = 0;  // The vertex's source n is the stage's input `first_source + n`.
  int source_count = 0;
  // The stage's output that carries this vertex's decision to its relation group, or -1 if none
  // does.
  int decision_output = -1;
};

class SampleContext;

// Computes one sample, under the rules of Operator::run.
using SampleTask = std::function<void(SampleContext&)>;

// These two are for a sample that waits for something, such as a server or another process, without
// holding a thread. A SampleStart sends the request, and returns a task with the rest of the work.
// Once `ready` has been called, the engine runs that task with the same SampleContext.
//
// `ready` must be called exactly once, from any thread, unless the start throws. It must also be
// called soon after Resources::cancelled is set, since closing a pipeline waits for it. The memory
// budget may postpone a start by throwing from an allocation, so allocate before starting anything.
using SampleReady = std::function<void()>;
using SampleStart = std::function<SampleTask(SampleContext&, SampleReady ready)>;

// An operator's view of one sample.
class SampleContext {
 public:
  SampleContext(StageWork& work, const VertexWiring& wiring, std::size_t index)
      : work_(&work), wiring_(&wiring), index_(index) {}

  std::int64_t epoch() const { return work_->step->epoch; }
  std::int64_t sample_id() const { return work_->step->sample_ids[index_]; }
  // Returns a random stream that depends only on the seed, the operator's name, the epoch and the
  // sample. Each call starts it from the beginning, so call this once and keep the result.
  RandomStream random() const;

  int input_count() const { return static_cast<int>(wiring_->node->inputs.size()); }
  const Tensor& input(int index) const;

  // For a merge: false if the sample took the other branch.
  bool has_input(int index) const;
  // For a split: passes the first input on to `output` as it is, and leaves a gap in the other
  // output.
  void route_to(int output);

  // For `feed`: what the client sent.
  const Tensor& fed() const { return source(0); }

  // This sample's value of an argument. Both throw Error if the argument has no value.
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
  const BoundNode& node() const {
    return wiring_->node->frame ? *wiring_->node->frame : *wiring_->node;
  }

  // Returns the tensor to fill. Call it once per output, with a shape that fits what the schema's
  // `infer` gave for that output.
  Tensor& allocate_output(int index, const Shape& shape);
  // Allocates an output and fills it. Throws Error unless there is one value for each element.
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
  // afterwards, since they are normally not copied. They are copied if the output's shape is fixed,
  // because the batch then lies in one buffer, or if a GPU needs them in pinned memory. Only
  // operators on the CPU may call this.
  //
  // Set `lies_with_batch` if the step's tensors already lie side by side, to spare the first copy.
  void adopt_output(int index, Tensor tensor, bool lies_with_batch = false);
  // The pool for working memory. Taking from it may wait until other samples end, so do not hold a
  // lock that they need.
  BufferPool& pool() const { return *work_->scratch; }
  // Working memory on the operator's device.
  Tensor scratch(DType dtype, const Shape& shape) const {
    return recorder() != nullptr ? recorder()->scratch(index_, dtype, shape)
                                 : pool().take(dtype, shape);
  }

  // Null on the CPU. On a GPU the operator must not read or write the elements of device tensors,
  // and records all its work here instead.
  GpuRecorder* recorder() const { return work_->recorder; }
  std::size_t index() const { return index_; }

  // Counts whatever the operator wants its profile to show: `sample.counters().add("cache_hits")`.
  Counters& counters() const { return *work_->counters; }

  // Names the file that this sample comes from, for this and all later error messages.
  void set_origin(std::string origin);
  // Empty if no operator has named one.
  std::string origin() const { return slot(0).origin ? *slot(0).origin : ""; }
  // A streaming source calls this in place of making outputs, when its epoch ended before this
  // sample.
  void end_stream();

  // Lets all vertices of a relation group use one decision, such as a crop's window. The first
  // vertex calls `take`, and the others get its result without calling it. The schema must set
  // `shares_decision`.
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

  // The task that a SampleStart gave may end in this call, if the sample must wait once more.
  void wait_again(SampleStart start) { next_start_ = std::move(start); }
  // For the engine. Empty unless the task has called that.
  SampleStart take_next_start() { return std::exchange(next_start_, nullptr); }

  // For the engine, which runs an image operator once for each frame of a clip, from the first. The
  // first input, the first output and arguments that have frames then stand for that frame.
  void set_frame(std::int64_t frame, std::int64_t count);
  // The frames of the first input. Throws SampleError if it has none.
  std::int64_t input_frames() const;
  bool gives_clip() const;

  // Null unless the sample is being computed in a bundle.
  Bundle* bundle() const { return work_->bundles.empty() ? nullptr : work_->bundles[index_]; }
  // The first input of another sample of that bundle.
  const Tensor& input_of(std::size_t place) const {
    return (*work_->inputs[wiring_->first_source])[place];
  }

  // Throws Error if the operator returned without allocating every output.
  void check_complete() const;

 private:
  Tensor& allocate_whole(int index, const Shape& shape);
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
  SampleStart next_start_;
  std::int64_t frame_ = 0;
  std::int64_t frame_count_ = 0;  // 0 unless a frame is set.
  mutable Tensor input_frame_;
  Tensor output_frame_;
};

}  // namespace headrace

#include "operators/sample_context.h"

#include <fmt/format.h>

#include "core/system/memory_budget.h"
#include "graph/build/frames.h"

namespace headrace {

SampleArgument::SampleArgument(const BoundNode& node, const std::string& name)
    : spec_(&node.spec(name)) {
  const auto& inputs = node.vertex.argument_inputs;
  const Value& value = node.value(name);
  if (const auto found = inputs.find(name); found != inputs.end()) {
    source_ = static_cast<int>(std::ssize(node.inputs) + std::distance(inputs.begin(), found));
  } else if (value.holds<Value::List>()) {
    for (const Value& item : value.get<Value::List>()) constant_.push_back(item.number());
    if (constant_.empty()) throw GraphError(fmt::format("argument '{}' is empty", name));
  } else if (!value.is_null()) {
    constant_.push_back(value.number());
  }
}

RandomStream SampleContext::random() const {
  RandomKey key = wiring_->node->random_key;
  constexpr std::uint64_t kOddStep = 0x9e3779b97f4a7c15;
  if (frame_ > 0 && node().has("per_frame") && node().flag("per_frame"))
    key.name_hash += static_cast<std::uint64_t>(frame_) * kOddStep;
  const bool is_per_batch = node().schema->may_draw_per_batch && node().flag("per_batch");
  return {key, epoch(), is_per_batch ? work_->step->sample_ids.front() : sample_id()};
}

void SampleContext::set_frame(std::int64_t frame, std::int64_t count) {
  frame_ = frame;
  frame_count_ = count;
}

std::int64_t SampleContext::input_frames() const {
  const std::int64_t count = source(0).shape()[0];
  if (count == 0) throw SampleError("the clip has no frames");
  return count;
}

bool SampleContext::gives_clip() const { return is_clip(wiring_->node->outputs[0]); }

const Tensor& SampleContext::input(int index) const {
  if (index < 0 || index >= input_count()) throw Error(fmt::format("there is no input {}", index));
  if (index > 0 || !wiring_->node->frame) return source(index);
  return input_frame_ = source(0).slice(frame_);
}

bool SampleContext::has_input(int index) const {
  return !work_->inputs[wiring_->first_source + index]->samples[index_].gap;
}

void SampleContext::route_to(int output) {
  slot(output).tensor = input(0);
  slot(1 - output).gap = SampleGap::absent();
}

std::vector<double> SampleContext::numbers(const SampleArgument& argument) const {
  if (!argument.has_value())
    throw Error(fmt::format("argument '{}' has no value", argument.spec_->name));
  if (argument.source_ < 0) return argument.constant_;
  const Tensor& values = source(argument.source_);
  const TensorSpec& spec = work_->inputs[wiring_->first_source + argument.source_]->spec;
  if (!wiring_->node->frame || !spec.layout.starts_with('F'))
    return argument.spec_->numbers_of(values);
  const std::int64_t count = values.shape()[0];
  if (count != frame_count_ && count != 1) {
    throw SampleError(fmt::format("argument '{}' has values for {} frames, but the clip has {}",
                                  argument.spec_->name, count, frame_count_));
  }
  return argument.spec_->numbers_of(values.slice(frame_ % count));
}

double SampleContext::number(const SampleArgument& argument) const {
  return argument.constant_.empty() ? numbers(argument).front() : argument.constant_.front();
}

const TensorSpec& SampleContext::checked_spec(int output, const Shape& shape) const {
  const std::vector<TensorSpec>& specs = wiring_->node->outputs;
  if (output < 0 || output >= std::ssize(specs))
    throw Error(fmt::format("there is no output {}", output));
  const TensorSpec& spec = specs[output];
  if (!spec.shape.admits(shape)) {
    throw Error(fmt::format("made shape {} where {} was declared", to_string(shape),
                            to_string(spec.shape)));
  }
  return spec;
}

Tensor& SampleContext::allocate_output(int index, const Shape& shape) {
  if (frame_count_ == 0) return allocate_whole(index, shape);
  if (frame_ == 0) {
    const Shape whole = shape.with_outer(frame_count_);
    if (whole.elements() > limits::kTensorBytes / size_of(node().outputs.at(index).dtype)) {
      throw SampleError(fmt::format("a clip of shape {} would pass the limit of {} GiB",
                                    to_string(whole), limits::kTensorBytes >> 30));
    }
    allocate_whole(index, whole);
  } else if (shape != output_frame_.shape()) {
    throw SampleError(fmt::format("frame {} would have shape {}, but the first has {}", frame_,
                                  to_string(shape), to_string(output_frame_.shape())));
  }
  return output_frame_ = slot(index).tensor.slice(frame_);
}

Tensor& SampleContext::allocate_whole(int index, const Shape& shape) {
  const TensorSpec& spec = checked_spec(index, shape);
  ++allocated_count_;
  Tensor& tensor = slot(index).tensor;
  if (!spec.shape.is_fixed()) {
    // A download allocates its output on a transfer thread, which has no claim on the budget. That
    // thread serves many samples and must not wait, so its claim may overdraw.
    std::optional<MemoryClaim> unclaimed;
    if (work_->step->account && !MemoryClaim::is_active())
      unclaimed.emplace(*work_->step->account, MemoryClaim::WhenFull::overdraw);
    tensor = work_->pool_for(spec).take(spec.dtype, shape);
    work_->step->bytes_allocated += tensor.size_bytes();
  }
  return tensor;
}

void SampleContext::adopt_output(int index, Tensor tensor, bool lies_with_batch) {
  const TensorSpec& spec =
      frame_count_ > 0 ? node().outputs.at(index) : checked_spec(index, tensor.shape());
  if (spec.device != Device::cpu || tensor.device() != Device::cpu)
    throw Error("can adopt an output only on the CPU");
  if (tensor.dtype() != spec.dtype) {
    throw Error(
        fmt::format("made {} where {} was declared", name_of(tensor.dtype()), name_of(spec.dtype)));
  }
  const bool must_be_pinned = work_->cpu_outputs != work_->scratch;
  if ((spec.shape.is_fixed() && !lies_with_batch) || must_be_pinned || frame_count_ > 0 ||
      tensor.buffer() == nullptr) {
    std::ranges::copy(tensor.bytes(),
                      allocate_output(index, tensor.shape()).mutable_bytes().begin());
    return;
  }
  ++allocated_count_;
  if (!spec.shape.is_fixed()) work_->step->bytes_allocated += tensor.size_bytes();
  slot(index).tensor = std::move(tensor);
}

void SampleContext::check_count(const Shape& shape, std::size_t count) {
  if (std::cmp_not_equal(checked_bytes(DType::uint8, shape), count))
    throw Error(fmt::format("gave {} values for an output of shape {}", count, to_string(shape)));
}

void SampleContext::set_origin(std::string origin) {
  const auto shared = std::make_shared<const std::string>(std::move(origin));
  for (Batch& batch : work_->outputs) batch.samples[index_].origin = shared;
}

void SampleContext::end_stream() {
  const auto gap = std::make_shared<const SampleGap>(SampleGap{
      SampleGap::Kind::end_of_stream, wiring_->node->vertex.describe() + ": the stream ended"});
  for (Batch& batch : work_->outputs) batch.samples[index_].gap = gap;
}

void SampleContext::check_complete() const {
  const std::size_t count = wiring_->node->outputs.size();
  if (slot(0).gap) return;
  bool complete = allocated_count_ == count;
  for (std::size_t output = 0; output < count; ++output) {
    complete = complete && slot(static_cast<int>(output)).tensor.buffer() != nullptr;
  }
  if (!complete) throw Error("did not allocate each of its outputs exactly once");
}

}  // namespace headrace

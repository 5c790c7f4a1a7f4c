#include "operators/sample_context.h"

#include <fmt/format.h>

#include "core/system/memory_budget.h"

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

const Tensor& SampleContext::input(int index) const {
  if (index < 0 || index >= input_count()) throw Error(fmt::format("there is no input {}", index));
  return source(index);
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
  return argument.source_ < 0 ? argument.constant_
                              : argument.spec_->numbers_of(source(argument.source_));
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
  const TensorSpec& spec = checked_spec(index, tensor.shape());
  if (spec.device != Device::cpu || tensor.device() != Device::cpu)
    throw Error("can adopt an output only on the CPU");
  if (tensor.dtype() != spec.dtype) {
    throw Error(
        fmt::format("made {} where {} was declared", name_of(tensor.dtype()), name_of(spec.dtype)));
  }
  const bool must_be_pinned = work_->cpu_outputs != work_->scratch;
  if ((spec.shape.is_fixed() && !lies_with_batch) || must_be_pinned || tensor.buffer() == nullptr) {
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

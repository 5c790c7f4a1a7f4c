// The operators `expression` and `subscript`. Both run a program on the register machine, on either
// device. That of `subscript` only loads its input, through a view that selects the elements.

#include <fmt/format.h>

#include "operators/expression/compile.h"
#include "operators/expression/subscript.h"
#include "operators/families.h"

namespace headrace {
namespace {

std::shared_ptr<const Program> compile_for(Device device, const Term& formula,
                                           const std::vector<TensorSpec>& inputs) {
  return std::make_shared<const Program>(
      compile(infer_types(formula, inputs), device == Device::cpu));
}

void submit(Evaluation evaluation, SampleContext& sample) {
  if (GpuRecorder* recorder = sample.recorder())
    return recorder->evaluate(sample.index(), std::move(evaluation));
  evaluate(evaluation, sample.pool());
}

StridedView broadcast_view(const Tensor& tensor, const Shape& target) {
  StridedView view{tensor.buffer().get()};
  const Shape& shape = tensor.shape();
  std::int64_t stride = size_of(tensor.dtype());
  for (int back = 1; back <= target.rank(); ++back) {
    const std::int64_t extent = back <= shape.rank() ? shape[shape.rank() - back] : 1;
    view.add_outer({target[target.rank() - back], extent == 1 ? 0 : stride});
    stride *= extent;
  }
  return view;
}

class Expression final : public Operator {
 public:
  explicit Expression(const BoundNode& node)
      : program_(
            compile_for(node.vertex.device, parse_formula(node.text("formula")), node.inputs)) {}

  void run(SampleContext& sample) const override {
    Shape shape;
    for (int index = 0; index < sample.input_count(); ++index) {
      const Shape& other = sample.input(index).shape();
      const std::optional<Shape> both = broadcast(shape, other);
      if (!both)
        throw SampleError(
            fmt::format("cannot broadcast shapes {} and {}", to_string(shape), to_string(other)));
      shape = *both;
    }
    Evaluation evaluation{.program = program_, .output = sample.allocate_output(0, shape)};
    for (int index = 0; index < sample.input_count(); ++index)
      evaluation.inputs.push_back(broadcast_view(sample.input(index), shape));
    submit(std::move(evaluation), sample);
  }

 private:
  std::shared_ptr<const Program> program_;
};

// The type in which to copy elements. Floats are copied as integers, since the machine would change
// the bits of a NaN that it stores.
DType bits_of(DType dtype) {
  if (!is_float(dtype)) return dtype;
  if (is_narrow_float(dtype)) return DType::int16;
  return dtype == DType::float32 ? DType::int32 : DType::int64;
}

class Slicer final : public Operator {
 public:
  explicit Slicer(const BoundNode& node)
      : subscript_(node),
        dtype_(bits_of(node.inputs[0].dtype)),
        program_(compile_for(node.vertex.device, Term::of_input(0), {{.dtype = dtype_}})) {}

  void run(SampleContext& sample) const override {
    std::vector<std::int64_t> indices;
    for (int index = 1; index < sample.input_count(); ++index)
      indices.push_back(saturate_cast<std::int64_t>(sample.input(index).number(0)));
    const auto [shape, view] = subscript_.select(sample.input(0), indices);
    const Tensor& output = sample.allocate_output(0, shape);
    submit({program_, {view}, Tensor(dtype_, shape, output.buffer(), output.device())}, sample);
  }

 private:
  Subscript subscript_;
  DType dtype_;
  std::shared_ptr<const Program> program_;
};

}  // namespace

void add_expression_operators(Registry& registry) {
  registry.add<Expression>(expression_schema());
  registry.add<Slicer>(subscript_schema());
}

}  // namespace headrace

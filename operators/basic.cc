// Operators that do not care what their data means.

#include <algorithm>

#include "graph/constant.h"
#include "operators/families.h"

namespace headrace {
namespace {

void copy_to_output(const Tensor& tensor, SampleContext& sample) {
  std::ranges::copy(tensor.bytes(),
                    sample.allocate_output(0, tensor.shape()).mutable_bytes().begin());
}

class Copy final : public Operator {
 public:
  void run(SampleContext& sample) const override { copy_to_output(sample.input(0), sample); }
};

class Constant final : public Operator {
 public:
  explicit Constant(const BoundNode& node) : tensor_(constant_tensor(node)) {}

  void run(SampleContext& sample) const override { copy_to_output(tensor_, sample); }

 private:
  Tensor tensor_;
};

class Cast final : public Operator {
 public:
  void run(SampleContext& sample) const override {
    const Tensor& input = sample.input(0);
    Tensor& output = sample.allocate_output(0, input.shape());
    visit_dtype(input.dtype(), [&]<typename From>(From) {
      visit_dtype(output.dtype(), [&]<typename To>(To) {
        const std::span<const From> from = input.values<From>();
        std::transform(from.begin(), from.end(), output.mutable_values<To>().begin(),
                       [](From value) { return saturate_cast<To>(value); });
      });
    });
  }
};

}  // namespace

void add_basic_operators(Registry& registry) {
  registry.add<Constant>(constant_schema());
  registry.add<Copy>({
      .name = "copy",
      .doc = "Copies its input.",
      .min_inputs = 1,
      .max_inputs = 1,
      .light = true,
      .infer = [](const BoundNode& node) { return node.inputs; },
  });
  registry.add<Cast>({
      .name = "cast",
      .doc = "Converts to another element type. Integers are rounded to nearest, ties away from "
             "zero, and saturate; NaN becomes 0.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments = {{.name = "dtype",
                     .type = ArgumentType::text,
                     .doc = "The output's element type.",
                     .required = true,
                     .choices = dtype_names()}},
      .light = true,
      .infer =
          [](const BoundNode& node) {
            std::vector<TensorSpec> outputs = node.inputs;
            outputs[0].dtype = dtype_named(node.text("dtype"));
            return outputs;
          },
  });
}

}  // namespace headrace

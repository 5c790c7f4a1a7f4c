// Operators that make a tensor of one value.
#include <fmt/format.h>

#include "operators/families.h"
#include "operators/sweeps/strided.h"

namespace headrace {
namespace {

// The others take their shape and layout from their first input.
bool takes_shape(const BoundNode& node) { return node.schema->find_argument("shape") != nullptr; }

TensorSpec filled_spec(const BoundNode& node, DType dtype) {
  if (!takes_shape(node)) return {dtype, node.inputs[0].shape, node.inputs[0].layout};
  return {dtype,
          node.is_per_sample("shape") ? varying_shape(node, "shape")
                                      : Shape(node.list<std::int64_t>("shape")),
          node.text("layout")};
}

Tensor& filled_output(SampleContext& sample) {
  return sample.allocate_output(0, takes_shape(sample.node())
                                       ? Shape(extents_given(sample, "shape"))
                                       : sample.input(0).shape());
}

void fill_with_last_input(SampleContext& sample) {
  const Strided value = sample.input(sample.input_count() - 1);
  const Strided output = filled_output(sample);
  Strided repeated = value;
  repeated.strides = {};
  for (int axis = 0; axis < value.shape.rank(); ++axis) {
    const int place = axis + output.shape.rank() - value.shape.rank();
    if (value.shape[axis] == 1) continue;
    if (place < 0 || output.shape[place] != value.shape[axis])
      throw SampleError(fmt::format("a value of {} does not broadcast to {}",
                                    to_string(value.shape), to_string(output.shape)));
    repeated.strides[place] = value.strides[axis];
  }
  copy_elements(sample, repeated, output);
}

}  // namespace

void add_fill_operators(Registry& registry) {
  for (const bool is_like : {false, true}) {
    const auto schema = [&](const std::string& name, const std::string& filling, int value_inputs) {
      const int inputs = value_inputs + (is_like ? 1 : 0);
      Schema made{.name = is_like ? name + "_like" : name,
                  .doc = fmt::format("Fills {} with {}.",
                                     is_like ? "the shape of its first input" : "a shape", filling),
                  .min_inputs = inputs,
                  .max_inputs = inputs,
                  .supports_gpu = true,
                  .light = true};
      if (!is_like)
        made.arguments = {arg::integers("shape", "By default a scalar.").at_least(0).per_sample(),
                          arg::text("layout", "One letter per axis.", "")};
      return made;
    };
    for (const double value : {0, 1}) {
      Schema constant = schema(value == 0 ? "zeros" : "ones", fmt::to_string(value), 0);
      constant.arguments.push_back(
          arg::text("dtype", is_like ? "By default the input's." : "By default int32.")
              .one_of(dtype_names()));
      constant.infer = [](const BoundNode& node) {
        return std::vector{filled_spec(
            node, dtype_or(node, node.inputs.empty() ? DType::int32 : node.inputs[0].dtype))};
      };
      registry.add_function(constant, [value](SampleContext& sample) {
        fill_elements(sample, filled_output(sample), {&value, 1});
      });
    }
    Schema full = schema("full", "its last input, which is broadcast", 1);
    full.infer = [](const BoundNode& node) {
      return std::vector{filled_spec(node, node.inputs.back().dtype)};
    };
    registry.add_function(full, fill_with_last_input);
  }
}

}  // namespace headrace

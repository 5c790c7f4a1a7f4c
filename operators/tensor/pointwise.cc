// Operators that treat each element on its own.

#include <fmt/format.h>

#include <algorithm>

#include "operators/families.h"
#include "operators/sweeps/strided.h"
#include "operators/sweeps/submit.h"

namespace headrace {
namespace {

constexpr double kLargestKey = 65535;

// The table for sweeps::Lookup: the value of each key up to the largest, and then the default.
std::vector<double> table_of(const BoundNode& node) {
  const std::vector<double> values = node.list<double>("values");
  std::vector<std::int64_t> keys = node.list<std::int64_t>("keys");
  while (!node.has("keys") && keys.size() < values.size()) keys.push_back(std::ssize(keys));
  if (keys.size() != values.size() || keys.empty())
    throw GraphError(fmt::format("has {} keys and {} values", keys.size(), values.size()));
  std::vector<double> table(std::ranges::max(keys) + 2, node.real("default_value"));
  for (std::size_t index = 0; index < keys.size(); ++index) table[keys[index]] = values[index];
  return table;
}

class LookupTable final : public Operator {
 public:
  explicit LookupTable(const BoundNode& node)
      : table_(numbers_as(node.outputs[0].dtype, table_of(node))) {}

  void run(SampleContext& sample) const override {
    const Tensor& input = sample.input(0);
    const sweeps::Lookup lookup{static_cast<std::uint64_t>(table_.shape()[0] - 1)};
    submit(sample, {lookup, 1, input.shape().elements()}, input,
           sample.allocate_output(0, input.shape()), table_.bytes());
  }

 private:
  Tensor table_;
};

TensorSpec infer_lookup(const BoundNode& node) {
  expect_input(node, 0, !is_float(node.inputs[0].dtype), "integers");
  table_of(node);
  return {dtype_named(node.text("dtype")), node.inputs[0].shape, node.inputs[0].layout};
}

void add_noise(SampleContext& sample) {
  const Tensor& input = sample.input(0);
  const sweeps::Noise noise{sample.random().bits(), static_cast<float>(sample.number("mean")),
                            static_cast<float>(sample.number("stddev"))};
  submit(sample, {noise, 1, input.shape().elements()}, input,
         sample.allocate_output(0, input.shape()));
}

TensorSpec infer_noise(const BoundNode& node) {
  expect_pixel_type(node);
  return node.inputs[0];
}

Shape one_hot_shape(const BoundNode& node, const Shape& labels) {
  std::vector<std::int64_t> extents(labels.begin(), labels.end());
  if (node.inputs[0].shape == Shape{1}) extents.clear();
  const int axis = checked_axis(node.integer("axis"), static_cast<int>(extents.size()) + 1);
  extents.insert(extents.begin() + axis, node.integer("num_classes"));
  return Shape(extents);
}

void one_hot(SampleContext& sample) {
  const BoundNode& node = sample.node();
  const Tensor& labels = sample.input(0);
  Tensor& output = sample.allocate_output(0, one_hot_shape(node, labels.shape()));
  fill_elements(sample, output, sample.numbers("off_value"));
  const Tensor on = numbers_as(output.dtype(), sample.numbers("on_value"));
  const std::int64_t classes = node.integer("num_classes");
  const std::int64_t inner =
      Strided(output).strides[checked_axis(node.integer("axis"), output.shape().rank())];
  for (std::int64_t index = 0; index < labels.shape().elements(); ++index) {
    const auto label = saturate_cast<std::int64_t>(labels.number(index));
    if (label < 0 || label >= classes) {
      if (node.flag("ignores_others")) continue;
      throw SampleError(fmt::format("label {} is not among the {} classes", label, classes));
    }
    const std::int64_t place = (index / inner * classes + label) * inner + index % inner;
    std::ranges::copy(on.bytes(), output.mutable_bytes().begin() + place * on.size_bytes());
  }
}

TensorSpec infer_one_hot(const BoundNode& node) {
  expect_input(node, 0, !is_float(node.inputs[0].dtype), "integers");
  return {dtype_named(node.text("dtype")), one_hot_shape(node, node.inputs[0].shape)};
}

}  // namespace

void add_pointwise_operators(Registry& registry) {
  const ArgumentSpec dtype =
      arg::text("dtype", "The output's element type.", "float32").one_of(dtype_names());
  registry.add<LookupTable>(with_output(
      infer_lookup,
      {.name = "lookup_table",
       .doc = "Replaces each integer by its value in a table.",
       .tolerance = "NumPy, exactly",
       .arguments = {arg::integers("keys", "By default 0, 1, 2 and so on.").within(0, kLargestKey),
                     arg::reals("values", "One per key.").required(),
                     arg::real("default_value", "For all other integers.", 0), dtype},
       .supports_gpu = true,
       .treatment = Treatment::maps}));
  registry.add_function(
      with_output(infer_noise,
                  {.name = "noise.gaussian",
                   .doc = "Adds a normal draw to each element. Draws reach 5.3 standard "
                          "deviations. Integers saturate.",
                   .tolerance = "NumPy, in distribution",
                   .arguments = {arg::real("mean", "Of the draws.", 0).per_sample(),
                                 arg::real("stddev", "Of the draws.", 1).at_least(0).per_sample()},
                   .supports_gpu = true,
                   .random = true}),
      add_noise);
  registry.add_function(
      with_output(
          infer_one_hot,
          {.name = "one_hot",
           .doc = "Turns each label into a vector along a new axis. An input of shape [1] counts "
                  "as a scalar. A label out of range is a bad sample.",
           .tolerance = "NumPy, exactly",
           .arguments =
               {arg::integer("num_classes", "The new axis's extent.").at_least(1).required(),
                arg::integer("axis", "Its place.", -1), arg::real("on_value", "At the label.", 1),
                arg::real("off_value", "Elsewhere.", 0),
                arg::flag("ignores_others", "A label out of range is on nowhere, as in DALI."),
                dtype}}),
      one_hot);
}

}  // namespace headrace

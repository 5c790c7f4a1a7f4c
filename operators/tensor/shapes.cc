// Operators that rearrange elements without looking at them.

#include <fmt/format.h>

#include <algorithm>

#include "graph/build/meaning.h"
#include "operators/families.h"
#include "operators/sweeps/strided.h"

namespace headrace {
namespace {

constexpr int kMostJoined = 256;

// Computes the output's spec from the input's shape. It is called for inference, where extents may
// be kVaries, and again for every sample.
using Reshaper = TensorSpec (*)(const BoundNode& node, const Shape& shape);

void copy_as(SampleContext& sample, const Shape& shape) {
  const Tensor& input = sample.input(0);
  copy_elements(sample, Tensor(input.dtype(), shape, input.buffer()),
                sample.allocate_output(0, shape));
}

void add_reshaper(Registry& registry, Reshaper reshaper, Schema schema) {
  schema.tolerance = "NumPy, exactly";
  schema.supports_gpu = schema.light = true;
  schema.treatment = Treatment::moves;
  registry.add_function(
      with_output([=](const BoundNode& node) { return reshaper(node, node.inputs[0].shape); },
                  std::move(schema)),
      [=](SampleContext& sample) {
        copy_as(sample, reshaper(sample.node(), sample.input(0).shape()).shape);
      });
}

// `wanted` may hold one -1. `size` is that of the output's elements.
Shape fitted_shape(const Shape& wanted, const Shape& shape, std::int64_t old_size,
                   std::int64_t size) {
  if (std::ranges::count(wanted, kVaries) > 1)
    throw SampleError("argument 'shape' can hold -1 only once");
  if (!shape.is_fixed()) return wanted;
  const std::int64_t bytes = checked_bytes(DType::uint8, shape) * old_size;
  Shape result = wanted;
  if (const auto axis = static_cast<int>(std::ranges::find(wanted, kVaries) - wanted.begin());
      axis < wanted.rank()) {
    result[axis] = 1;
    result[axis] = bytes / size / std::max<std::int64_t>(result.elements(), 1);
  }
  if (result.elements() != bytes / size || bytes % size != 0)
    throw SampleError(fmt::format("cannot reshape {} to {}", to_string(shape), to_string(wanted)));
  return result;
}

// For `reshape` and `reinterpret`. `wanted` is the argument `shape`.
Shape reshaped(const BoundNode& node, Shape shape, DType dtype,
               const std::vector<std::int64_t>& wanted) {
  const std::int64_t old_size = size_of(node.inputs[0].dtype);
  if (node.has("shape")) return fitted_shape(Shape(wanted), shape, old_size, size_of(dtype));
  if (old_size == size_of(dtype)) return shape;
  if (shape.rank() == 0) throw GraphError("needs argument 'shape' for a scalar");
  const int last = shape.rank() - 1;
  shape[last] = fitted_shape({kVaries}, {shape[last]}, old_size, size_of(dtype))[0];
  return shape;
}

TensorSpec infer_reshape(const BoundNode& node) {
  const bool may_retype = node.schema->find_argument("dtype") != nullptr;
  if (!may_retype && !node.has("shape") && !node.has("layout"))
    throw GraphError("needs argument 'shape' or 'layout'");
  const TensorSpec& input = node.inputs[0];
  TensorSpec output{may_retype ? dtype_or(node, input.dtype) : input.dtype,
                    {},
                    node.has("shape") ? "" : input.layout};
  if (output.dtype == DType::boolean && input.dtype != DType::boolean)
    throw GraphError("not every byte is a bool; use cast");
  if (node.has("layout")) output.layout = node.text("layout");
  output.shape = node.is_per_sample("shape")
                     ? varying_shape(node, "shape")
                     : reshaped(node, input.shape, output.dtype, node.list<std::int64_t>("shape"));
  return output;
}

void reshape(SampleContext& sample) {
  const BoundNode& node = sample.node();
  const DType dtype = node.outputs[0].dtype;
  const Shape shape =
      reshaped(node, sample.input(0).shape(), dtype, extents_given(sample, "shape"));
  copy_elements(sample, Tensor(dtype, shape, sample.input(0).buffer()),
                sample.allocate_output(0, shape));
}

TensorSpec squeezed(const BoundNode& node, const Shape& shape) {
  const std::vector<int> axes = chosen_axes(node);
  if (axes.empty()) throw GraphError("needs argument 'axes' or 'axis_names'");
  std::vector<std::int64_t> extents;
  std::string layout;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      extents.push_back(shape[axis]);
      if (!node.inputs[0].layout.empty()) layout += node.inputs[0].layout[axis];
    } else if (shape[axis] != 1 && shape[axis] != kVaries) {
      throw SampleError(fmt::format("axis {} of {} is not 1", axis, to_string(shape)));
    }
  }
  return {node.inputs[0].dtype, Shape(extents), layout};
}

// `added` maps the place of each new axis in the result to its letter in the layout. If a letter is
// empty, the layout is dropped.
TensorSpec with_new_axes(const TensorSpec& input, const Shape& shape,
                         const std::map<int, std::string>& added) {
  std::vector<std::int64_t> extents(shape.begin(), shape.end());
  std::string layout = input.layout;
  for (const auto& [axis, name] : added) {
    if (layout.size() == extents.size()) layout.insert(axis, name);
    extents.insert(extents.begin() + axis, 1);
  }
  return {input.dtype, Shape(extents), layout.size() == extents.size() ? layout : ""};
}

TensorSpec expanded(const BoundNode& node, const Shape& shape) {
  const std::vector<std::int64_t> axes = node.list<std::int64_t>("axes");
  const std::string& names = node.text("new_axis_names");
  if (!names.empty() && names.size() != axes.size())
    throw GraphError("argument 'new_axis_names' needs one letter per new axis");
  std::map<int, std::string> added;
  for (std::size_t index = 0; index < axes.size(); ++index)
    added[checked_axis(axes[index], shape.rank() + static_cast<int>(axes.size()))] =
        names.empty() ? "" : names.substr(index, 1);
  if (added.size() != axes.size()) throw GraphError("an axis is named twice");
  return with_new_axes(node.inputs[0], shape, added);
}

std::vector<int> order_of(const BoundNode& node) {
  const int rank = node.inputs[0].shape.rank();
  std::vector<int> order;
  for (const std::int64_t axis : node.list<std::int64_t>("perm"))
    order.push_back(checked_axis(axis, rank));
  if (!std::ranges::is_permutation(order, all_axes(rank)))
    throw GraphError(fmt::format("argument 'perm' must name each of the {} axes once", rank));
  return order;
}

TensorSpec infer_transpose(const BoundNode& node) {
  const TensorSpec& input = node.inputs[0];
  TensorSpec output = input;
  for (int axis = 0; const int source : order_of(node)) {
    if (!input.layout.empty()) output.layout[axis] = input.layout[source];
    output.shape[axis++] = input.shape[source];
  }
  if (node.has("output_layout")) output.layout = node.text("output_layout");
  return output;
}

void transpose(SampleContext& sample) {
  const Strided turned = Strided(sample.input(0)).permuted(order_of(sample.node()));
  copy_elements(sample, turned, sample.allocate_output(0, turned.shape));
}

void select_rows(SampleContext& sample) {
  const Tensor& rows = sample.input(0);
  const std::span<const bool> keeps = sample.input(1).values<bool>();
  Shape shape = rows.shape();
  if (shape[0] != std::ssize(keeps))
    throw SampleError(fmt::format("has {} rows, but {} choices", shape[0], keeps.size()));
  shape[0] = std::ranges::count(keeps, true);
  const Tensor& output = sample.allocate_output(0, shape);
  for (std::int64_t row = 0, kept = 0; row < std::ssize(keeps); ++row) {
    if (keeps[row]) copy_elements(sample, rows.slice(row), output.slice(kept++));
  }
}

// `cat` and `stack`, which is `cat` along a new axis.
class Join final : public Operator {
 public:
  Join(const BoundNode& node, bool stacks) : node_(node), stacks_(stacks) {
    const TensorSpec& first = node.inputs[0];
    axis_ = checked_axis(node.integer("axis"), first.shape.rank() + (stacks_ ? 1 : 0));
    if (stacks_ || !node.has("axis_name")) return;
    node.exclude_each_other({"axis", "axis_name"});
    const std::string& name = node.text("axis_name");
    expect_input(node, 0, name.size() == 1 && first.layout.find(name) != std::string::npos,
                 "an axis named " + name);
    axis_ = static_cast<int>(first.layout.find(name));
  }

  TensorSpec infer() const {
    TensorSpec output = part(node_.inputs[0].shape);
    for (int index = 1; index < std::ssize(node_.inputs); ++index) {
      const TensorSpec& input = node_.inputs[index];
      expect_input(
          node_, index,
          input.dtype == output.dtype && input.shape.rank() == node_.inputs[0].shape.rank(),
          "inputs of one type and rank");
      extend(output.shape, part(input.shape).shape);
    }
    output.meaning = meaning_of_joined(node_.inputs, output);
    return output;
  }

  void run(SampleContext& sample) const override {
    Shape shape = part(sample.input(0).shape()).shape;
    for (int index = 1; index < sample.input_count(); ++index)
      extend(shape, part(sample.input(index).shape()).shape);
    const Strided output = sample.allocate_output(0, shape);
    std::int64_t begin = 0;
    for (int index = 0; index < sample.input_count(); ++index) {
      const Tensor& input = sample.input(index);
      const Shape own = part(input.shape()).shape;
      copy_elements(sample, Tensor(input.dtype(), own, input.buffer()),
                    output.window(axis_, begin, own[axis_]));
      begin += own[axis_];
    }
  }

 private:
  TensorSpec part(const Shape& shape) const {
    const TensorSpec& first = node_.inputs[0];
    if (!stacks_) return {first.dtype, shape, first.layout};
    return with_new_axes(first, shape,
                         {{axis_, node_.has("axis_name") ? node_.text("axis_name") : ""}});
  }

  void extend(Shape& whole, const Shape& next) const {
    for (int axis = 0; axis < whole.rank(); ++axis) {
      const bool varies = whole[axis] == kVaries || next[axis] == kVaries;
      if (axis != axis_ && !varies && whole[axis] != next[axis])
        throw SampleError(fmt::format("its inputs differ along axis {}: {} and {}", axis,
                                      whole[axis], next[axis]));
      if (axis != axis_) {
        whole[axis] = std::max(whole[axis], next[axis]);
      } else if (varies || __builtin_add_overflow(whole[axis], next[axis], &whole[axis])) {
        whole[axis] = kVaries;
      }
    }
  }

  const BoundNode& node_;
  bool stacks_;
  int axis_ = 0;
};

void add_join(Registry& registry, const char* name, bool stacks, const char* doc,
              const char* axis_name_doc) {
  registry.add(with_output([stacks](const BoundNode& node) { return Join(node, stacks).infer(); },
                           {.name = name,
                            .doc = doc,
                            .tolerance = "NumPy, exactly",
                            .max_inputs = kMostJoined,
                            .arguments = {arg::integer("axis", "That axis.", 0),
                                          arg::text("axis_name", axis_name_doc)},
                            .supports_gpu = true,
                            .light = true,
                            .treatment = Treatment::states}),
               [stacks](const BoundNode& node, const Resources&) {
                 return std::make_unique<Join>(node, stacks);
               });
}

}  // namespace

void add_shape_operators(Registry& registry) {
  Schema reshaping =
      with_output(infer_reshape,
                  {.name = "reshape",
                   .doc = "Gives the same elements another shape or layout.",
                   .tolerance = "NumPy, exactly",
                   .arguments = {arg::integers("shape", "One extent may be -1, for what is left.")
                                     .at_least(-1)
                                     .per_sample(),
                                 arg::text("layout", "The output's layout, such as HWC.")},
                   .supports_gpu = true,
                   .light = true,
                   .treatment = Treatment::moves});
  registry.add_function(reshaping, reshape);
  reshaping.name = "reinterpret";
  reshaping.doc =
      "Takes the same bytes for another element type. By default the last axis changes to suit.";
  reshaping.arguments.push_back(arg::text("dtype", "That type.").one_of(dtype_names()));
  reshaping.treatment = Treatment::changes;
  registry.add_function(reshaping, reshape);
  add_reshaper(registry, squeezed,
               {.name = "squeeze",
                .doc = "Removes axes of extent 1.",
                .arguments = with_axes("Those axes.")});
  add_reshaper(
      registry, expanded,
      {.name = "expand_dims",
       .doc = "Adds axes of extent 1.",
       .arguments = {
           arg::integers("axes", "Their places in the output.").required(),
           arg::text("new_axis_names", "Their letters. Without them the layout is dropped.", "")}});
  registry.add_function(
      with_output(
          infer_transpose,
          {.name = "transpose",
           .doc = "Reorders the axes, and the layout with them.",
           .tolerance = "NumPy, exactly",
           .arguments =
               {arg::integers("perm", "For each axis of the output, the input's axis.").required(),
                arg::text("output_layout", "Replaces the layout.")},
           .supports_gpu = true,
           .treatment = Treatment::moves}),
      transpose);
  registry.add_function(
      with_output(
          [](const BoundNode& node) {
            expect_input(node, 0, node.inputs[0].shape.rank() > 0, "rows");
            expect_input(node, 1,
                         node.inputs[1].dtype == DType::boolean && node.inputs[1].shape.rank() == 1,
                         "a bool for each row");
            TensorSpec output = node.inputs[0];
            output.shape[0] = kVaries;
            return output;
          },
          {.name = "select_rows",
           .doc = "Keeps the entries of the first axis, such as boxes, for which its second input "
                  "is true.",
           .tolerance = "NumPy, exactly",
           .min_inputs = 2,
           .supports_gpu = true,
           .cpu_inputs = {1},
           .light = true,
           .treatment = Treatment::moves}),
      select_rows);
  add_join(registry, "cat", /*stacks=*/false, "Joins its inputs along an axis.",
           "The same, as a letter of the layout.");
  add_join(registry, "stack", /*stacks=*/true, "Joins its inputs along a new axis.",
           "Its letter. Without one the layout is dropped.");
}

}  // namespace headrace

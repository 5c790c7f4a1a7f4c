#include "operators/schema_parts.h"

#include <fmt/format.h>

#include <numeric>
#include <set>

#include "core/error.h"

#include "operators/sample_context.h"

namespace headrace {

Schema with_output(const std::function<TensorSpec(const BoundNode&)>& infer, Schema schema) {
  schema.min_inputs = std::max(schema.min_inputs, 1);
  schema.max_inputs = std::max(schema.max_inputs, schema.min_inputs);
  schema.infer = [infer](const BoundNode& node) { return std::vector{infer(node)}; };
  return schema;
}

DType dtype_or(const BoundNode& node, DType fallback) {
  return node.value("dtype").is_null() ? fallback : dtype_named(node.text("dtype"));
}

void expect_input(const BoundNode& node, int input, bool holds, const std::string& needed) {
  if (holds) return;
  const std::string which = node.inputs.size() == 1 ? "its input" : fmt::format("input {}", input);
  throw GraphError(
      fmt::format("needs {}, but {} is {}", needed, which, to_string(node.inputs[input])));
}

void expect_file_bytes(const BoundNode& node) {
  expect_input(node, 0, node.inputs[0].dtype == DType::uint8 && node.inputs[0].shape.rank() == 1,
               "the bytes of a file, uint8[?]");
}

void refuse_unit_statistics(const BoundNode& node, const std::string& deviation) {
  const TensorSpec& input = node.inputs[0];
  const std::vector<double> means = node.list<double>("mean");
  const auto are_shares = [](const std::vector<double>& values) {
    return !values.empty() &&
           std::ranges::all_of(values, [](double value) { return value > 0 && value < 1; });
  };
  // Only colour images are refused. A uint8 image with one channel may well hold only 0 and 1.
  const int axis = channel_axis(input);
  const bool has_colours = axis >= 0 && (input.shape[axis] == 3 || means.size() == 3);
  if (input.dtype != DType::uint8 || !has_colours || input.meaning == Meaning::mask ||
      node.has("scale") || !are_shares(means) || !are_shares(node.list<double>(deviation))) {
    return;
  }
  throw GraphError(fmt::format(
      "'mean' and '{}' are for pixels from 0 to 1, but its input is uint8, from 0 to 255; multiply "
      "both by 255, or give scale=1 if they are meant as they are",
      deviation));
}

int checked_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    throw GraphError(fmt::format("there is no axis {} among {} axes", axis, rank));
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> chosen_axes(const BoundNode& node) {
  node.exclude_each_other({"axes", "axis_names"});
  const TensorSpec& input = node.inputs[0];
  std::vector<int> axes;
  for (const std::int64_t axis : node.list<std::int64_t>("axes"))
    axes.push_back(checked_axis(axis, input.shape.rank()));
  for (const char name : node.has("axis_names") ? node.text("axis_names") : "") {
    const std::size_t axis = input.layout.find(name);
    expect_input(node, 0, axis != std::string::npos, fmt::format("an axis named {}", name));
    axes.push_back(static_cast<int>(axis));
  }
  if (std::set(axes.begin(), axes.end()).size() != axes.size())
    throw GraphError("an axis is named twice");
  return axes;
}

bool names_no_axes(const BoundNode& node) { return !node.has("axes") && !node.has("axis_names"); }

std::vector<int> all_axes(int rank) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

std::vector<ArgumentSpec> with_axes(const std::string& doc, std::vector<ArgumentSpec> others) {
  others.insert(others.begin(), {arg::integers("axes", doc),
                                 arg::text("axis_names", "The same, as letters of the layout.")});
  return others;
}

int channel_axis(const TensorSpec& spec) {
  const std::size_t axis = spec.layout.find('C');
  return axis == std::string::npos ? -1 : static_cast<int>(axis);
}

std::vector<double> one_each(std::vector<double> values, std::int64_t count,
                             const std::string& argument, const char* things) {
  if (values.size() == 1) values.resize(count, double{values.front()});
  if (std::ssize(values) != count)
    throw SampleError(fmt::format("argument '{}' has {} values for {} {}", argument, values.size(),
                                  count, things));
  return values;
}

Shape varying_shape(const BoundNode& node, const std::string& argument) {
  const std::int64_t rank = node.length_of(argument);
  if (rank == kVaries || rank > limits::kRank) {
    throw GraphError(fmt::format(
        "argument '{}' must have a fixed length, of at most {}; `reshape` can give its source one",
        argument, limits::kRank));
  }
  return Shape(std::vector(rank, kVaries));
}

std::vector<std::int64_t> extents_given(const SampleContext& sample, const std::string& argument) {
  if (sample.node().length_of(argument) == 0) return {};
  const std::vector<double> numbers = sample.numbers(argument);
  std::vector<std::int64_t> extents(numbers.size());
  std::ranges::transform(numbers, extents.begin(), saturate_cast<std::int64_t, double>);
  return extents;
}

}  // namespace headrace

#include <algorithm>
#include <cmath>

#include "operators/families.h"
#include "operators/sweeps/strided.h"

namespace headrace {
namespace {

enum class Kind : std::uint8_t { sum, min, max, mean, mean_square, rms, variance, std_dev };

std::vector<int> reduced_axes(const BoundNode& node) {
  return node.has("axes") || node.has("axis_names") ? chosen_axes(node)
                                                    : all_axes(node.inputs[0].shape.rank());
}

TensorSpec result_of(Kind kind, const BoundNode& node, const Shape& shape) {
  const TensorSpec& input = node.inputs[0];
  const std::vector<int> reduced = reduced_axes(node);
  std::vector<std::int64_t> extents;
  std::string layout;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool is_reduced = std::ranges::count(reduced, axis) > 0;
    if (is_reduced && !node.flag("keep_dims")) continue;
    extents.push_back(is_reduced ? 1 : shape[axis]);
    if (!input.layout.empty()) layout += input.layout[axis];
  }
  DType dtype = input.dtype;
  if (kind == Kind::sum && !is_float(dtype))
    dtype = is_signed(dtype) || dtype == DType::boolean ? DType::int64 : DType::uint64;
  if (kind >= Kind::mean && dtype != DType::float64) dtype = DType::float32;
  return {dtype_or(node, dtype), Shape(extents), layout};
}

// `Number` is int64 or uint64 for the sum, minimum and maximum of integers, which keeps those
// exact. For all else it is double.
template <typename Number>
Number reduce(Kind kind, std::span<const Number> values, std::int64_t ddof) {
  if (kind == Kind::min || kind == Kind::max) {
    Number best = values.front();
    for (const Number value : values) {
      if ((kind == Kind::min ? value < best : value > best) || std::isnan(value)) best = value;
    }
    return best;
  }
  if constexpr (std::is_integral_v<Number>) {
    std::uint64_t sum = 0;  // Unsigned, so that an overflow wraps around.
    for (const Number value : values) sum += static_cast<std::uint64_t>(value);
    return static_cast<Number>(sum);
  } else {
    double sum = 0;
    for (const double value : values) sum += value;
    const auto count = static_cast<double>(values.size());
    if (kind <= Kind::mean) return kind == Kind::sum ? sum : sum / count;
    const double centre = kind >= Kind::variance ? sum / count : 0;
    double squares = 0;
    for (const double value : values) squares += (value - centre) * (value - centre);
    squares /= std::max(count - static_cast<double>(ddof), 0.0);
    return kind == Kind::rms || kind == Kind::std_dev ? std::sqrt(squares) : squares;
  }
}

template <typename Number>
void reduce_rows(Kind kind, const Tensor& rows, Tensor& output, std::int64_t ddof,
                 BufferPool& pool) {
  const std::int64_t count = output.shape().elements();
  Tensor memory = pool.take(dtype_of<Number>(), {count + rows.shape().elements() / count});
  const std::span<Number> results = memory.mutable_values<Number>().first(count);
  const std::span<Number> row = memory.mutable_values<Number>().subspan(count);
  if (row.empty() && kind != Kind::sum) throw SampleError("there are no elements to reduce");
  visit_dtype(rows.dtype(), [&]<typename T>(T) {
    const T* next = rows.values<T>().data();
    for (Number& result : results) {
      for (Number& value : row) value = saturate_cast<Number>(*next++);
      result = reduce<Number>(kind, row, ddof);
    }
  });
  visit_dtype(output.dtype(), [&]<typename T>(T) {
    std::ranges::transform(results, output.mutable_values<T>().begin(), saturate_cast<T, Number>);
  });
}

void run(Kind kind, SampleContext& sample) {
  const BoundNode& node = sample.node();
  const Tensor& input = sample.input(0);
  Tensor& output = sample.allocate_output(0, result_of(kind, node, input.shape()).shape);
  if (output.shape().elements() == 0) return;
  const std::vector<int> reduced = reduced_axes(node);
  std::vector<int> order = all_axes(input.shape().rank());
  std::ranges::stable_partition(order,
                                [&](int axis) { return std::ranges::count(reduced, axis) == 0; });
  Tensor rows = input;  // The input, with the reduced axes moved to the end.
  if (!std::ranges::is_sorted(order)) {
    const Strided turned = Strided(input).permuted(order);
    rows = sample.scratch(input.dtype(), turned.shape);
    copy_elements(sample, turned, rows);
  }
  const std::int64_t ddof = kind >= Kind::variance ? node.integer("ddof") : 0;
  if (is_float(input.dtype()) || kind >= Kind::mean)
    return reduce_rows<double>(kind, rows, output, ddof, sample.pool());
  if (is_signed(input.dtype()))
    return reduce_rows<std::int64_t>(kind, rows, output, ddof, sample.pool());
  reduce_rows<std::uint64_t>(kind, rows, output, ddof, sample.pool());
}

void add_reduction(Registry& registry, Kind kind, const std::string& name,
                   const std::string& result) {
  const char* usual = kind >= Kind::mean ? "float32, or float64 for that" : "the input's";
  Schema schema{
      .name = "reductions." + name,
      .doc = result + " along some axes.",
      .tolerance = "NumPy, within 1e-6 of the result",
      .arguments = with_axes(
          "Those axes; by default all.",
          {arg::flag("keep_dims", "Keeps them, with extent 1."),
           arg::text("dtype", std::string("The output's element type; by default ") + usual +
                                  (kind == Kind::sum ? ", with integers widened to 64 bits." : "."))
               .one_of(dtype_names())})};
  if (kind >= Kind::variance)
    schema.arguments.push_back(
        arg::integer("ddof", "Is taken from the count that divides the squares.", 0).at_least(0));
  registry.add_function(
      with_output(
          [=](const BoundNode& node) { return result_of(kind, node, node.inputs[0].shape); },
          schema),
      [=](SampleContext& sample) { run(kind, sample); });
}

}  // namespace

void add_reductions(Registry& registry) {
  add_reduction(registry, Kind::sum, "sum", "The sum");
  add_reduction(registry, Kind::min, "min", "The least element");
  add_reduction(registry, Kind::max, "max", "The largest element");
  add_reduction(registry, Kind::mean, "mean", "The mean");
  add_reduction(registry, Kind::mean_square, "mean_square", "The mean of the squares");
  add_reduction(registry, Kind::rms, "rms", "The root of the mean of the squares");
  add_reduction(registry, Kind::variance, "variance", "The variance");
  add_reduction(registry, Kind::std_dev, "std_dev", "The standard deviation");
}

}  // namespace headrace

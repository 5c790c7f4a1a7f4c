#include "graph/build/constant.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/bound_node.h"

namespace headrace {
namespace {

DType literal_dtype(const Value::List& items) {
  bool all_flags = !items.empty();
  bool any_real = items.empty();
  bool any_wide = false;
  for (const Value& item : items) {
    if (!item.holds<bool>() && !item.holds<std::int64_t>() && !item.holds<double>()) {
      throw GraphError(
          fmt::format("a constant is a number, a flag or a flat list of them; it cannot hold {}",
                      to_string(item)));
    }
    all_flags = all_flags && item.holds<bool>();
    any_real = any_real || item.holds<double>();
    any_wide = any_wide || (item.holds<std::int64_t>() &&
                            !std::in_range<std::int32_t>(item.get<std::int64_t>()));
  }
  if (all_flags) return DType::boolean;
  if (any_real) return DType::float32;
  return any_wide ? DType::int64 : DType::int32;
}

// One item fills the whole tensor.
Tensor fill(DType dtype, const Shape& shape, const Value::List& items) {
  Tensor tensor = Tensor::zeros(dtype, shape);
  visit_dtype(dtype, [&]<typename T>(T) {
    std::size_t index = 0;
    for (T& element : tensor.mutable_values<T>()) {
      const Value& item = items[index++ % items.size()];
      element = item.holds<std::int64_t>() ? saturate_cast<T>(item.get<std::int64_t>())
                                           : saturate_cast<T>(item.number());
    }
  });
  return tensor;
}

const Value::List& items_of(const BoundNode& node) {
  return node.value(node.has("idata") ? "idata" : "fdata").get<Value::List>();
}

std::vector<TensorSpec> infer(const BoundNode& node) {
  node.exclude_each_other({"idata", "fdata"});
  if (!node.has("idata") && !node.has("fdata"))
    throw GraphError("needs argument 'idata' or 'fdata'");
  const std::int64_t count = std::ssize(items_of(node));
  Shape shape = count == 1 ? Shape() : Shape{count};
  if (node.has("shape")) shape = Shape(node.list<std::int64_t>("shape"));
  if (count != 1 && count != shape.elements()) {
    throw GraphError(fmt::format("{} values do not fill shape {}", count, to_string(shape)));
  }
  const DType natural = node.has("idata") ? literal_dtype(items_of(node)) : DType::float32;
  return {
      {node.has("dtype") ? dtype_named(node.text("dtype")) : natural, shape, node.text("layout")}};
}

}  // namespace

Schema constant_schema() {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return {
      .name = kConstantOp,
      .doc = "The same tensor for every sample. A literal used as an input or output becomes one.",
      .arguments =
          {
              arg::integers("idata", "Integer elements. One fills the shape."),
              arg::reals("fdata", "Real elements. One fills the shape.")
                  .within(-kInfinity, kInfinity),
              arg::integers("shape", "By default a scalar or a flat list.").at_least(0),
              arg::text("dtype", "By default int32 or float32.").one_of(dtype_names()),
              arg::text("layout", "One letter per axis.", ""),
          },
      .supports_gpu = true,
      .light = true,
      .infer = infer,
  };
}

Tensor literal_tensor(const Value& literal) {
  const bool is_list = literal.holds<Value::List>();
  const Value::List items = is_list ? literal.get<Value::List>() : Value::List(1, literal);
  return fill(literal_dtype(items), is_list ? Shape{std::ssize(items)} : Shape(), items);
}

std::map<std::string, Value> constant_arguments(const Tensor& tensor) {
  const bool real = is_float(tensor.dtype());
  Value::List items;
  visit_dtype(tensor.dtype(), [&]<typename T>(T) {
    for (const T element : tensor.values<T>()) {
      if constexpr (std::is_same_v<T, std::uint64_t>) {
        if (!std::in_range<std::int64_t>(element))
          throw GraphError("a constant cannot hold integers of 2^63 or more");
      }
      items.push_back(real ? Value(static_cast<double>(element))
                           : Value(saturate_cast<std::int64_t>(element)));
    }
  });
  return {{real ? "fdata" : "idata", items},
          {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
          {"dtype", name_of(tensor.dtype())}};
}

Tensor constant_tensor(const BoundNode& node) {
  return fill(node.outputs[0].dtype, node.outputs[0].shape, items_of(node));
}

}  // namespace headrace

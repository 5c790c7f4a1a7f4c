#include "operators/general/declared_spec.h"

#include <fmt/format.h>

#include <optional>

#include "core/limits.h"
#include "graph/build/meaning.h"

namespace headrace {
namespace {

template <typename T>
std::optional<T> entry_of(const BoundNode& node, const char* argument, std::size_t output,
                          std::size_t count) {
  if (!node.has(argument)) return std::nullopt;
  const std::vector<T> entries = node.list<T>(argument);
  if (entries.size() == 1) return entries.front();
  if (entries.size() != count)
    throw GraphError(
        fmt::format("argument '{}' has {} values for {} outputs", argument, entries.size(), count));
  return entries[output];
}

TensorSpec declared_spec(const BoundNode& node, std::size_t output, std::size_t count) {
  const TensorSpec* input = output < node.inputs.size() ? &node.inputs[output] : nullptr;
  const auto dtype = entry_of<std::string>(node, "dtype", output, count);
  const auto layout = entry_of<std::string>(node, "layout", output, count);
  auto rank = entry_of<std::int64_t>(node, "ndim", output, count);
  if (!dtype && input == nullptr)
    throw GraphError(
        fmt::format("needs argument 'dtype' ({})", node.spec("dtype").describe_type()));
  if (!rank && layout && !layout->empty()) rank = std::ssize(*layout);
  if (!rank && input != nullptr) rank = input->shape.rank();
  if (!rank && !node.has("shape")) throw GraphError("needs argument 'shape', 'ndim' or 'layout'");

  const Shape shape(node.has("shape") ? node.list<std::int64_t>("shape")
                                      : std::vector(*rank, kVaries));
  const bool is_like_input = input != nullptr && input->shape.rank() == shape.rank();
  TensorSpec spec{dtype ? dtype_named(*dtype) : input->dtype, shape,
                  layout.value_or(is_like_input ? input->layout : "")};
  if (const auto meaning = entry_of<std::string>(node, "meaning", output, count)) {
    spec.meaning = meaning_named(*meaning);
    check_meaning(spec);
  } else if (is_like_input) {
    // A function can turn a label or boxes into anything, so those meanings are not kept. But a
    // mask that comes back with the same dtype and rank is taken to be a mask still.
    const bool is_mask = input->meaning == Meaning::mask && input->dtype == spec.dtype;
    spec.meaning = meaning_after(is_mask ? Treatment::maps : Treatment::changes, *input, spec);
  }
  return spec;
}

}  // namespace

std::vector<ArgumentSpec> declared_spec_arguments() {
  return {
      arg::texts("dtype", "The element type, for all outputs or for each.").one_of(dtype_names()),
      arg::integers("shape", "The extents of all outputs; -1 for one that varies.")
          .at_least(kVaries),
      arg::integers("ndim", "The number of axes, if all vary, for all outputs or for each.")
          .within(0, limits::kRank),
      arg::texts("layout", "One letter per axis, for all outputs or for each."),
      arg::texts("meaning", "What the numbers stand for, for all outputs or for each.")
          .one_of(meaning_names()),
  };
}

std::vector<TensorSpec> declared_specs(const BoundNode& node, std::size_t count) {
  node.exclude_each_other({"shape", "ndim"});
  std::vector<TensorSpec> specs;
  while (specs.size() < count) specs.push_back(declared_spec(node, specs.size(), count));
  return specs;
}

}  // namespace headrace

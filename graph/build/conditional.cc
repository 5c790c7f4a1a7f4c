#include "graph/build/conditional.h"

#include <fmt/format.h>
#include <algorithm>

#include "graph/bound_node.h"
#include "graph/build/meaning.h"

namespace headrace {
namespace {

void check_predicate(const TensorSpec& spec) {
  if (spec.shape.rank() == 0) return;
  throw GraphError(
      fmt::format("a predicate must be a scalar, not {}; index it, as in x[0]", to_string(spec)));
}

std::vector<TensorSpec> infer_merge(const BoundNode& node) {
  check_predicate(node.inputs[2]);
  TensorSpec spec = node.inputs[0];
  const TensorSpec& other = node.inputs[1];
  const auto require = [&](bool agree, const char* property) {
    if (agree) return;
    throw GraphError(fmt::format("its branches differ in {}: {} if true, and {} if false", property,
                                 to_string(spec), to_string(other)));
  };
  require(spec.dtype == other.dtype, "dtype");
  require(spec.shape.rank() == other.shape.rank(), "rank");
  // An image operator gives a layout to an array that had none. If only one branch has such an
  // operator, the data still agrees, so that is allowed and the result has no layout.
  const auto [unnamed, named] = std::minmax(spec.layout, other.layout);
  const bool was_settled = unnamed.empty() && (named == "HWC" || named == "CHW");
  require(was_settled || spec.layout == other.layout, "layout");
  if (was_settled) spec.layout.clear();
  for (int axis = 0; axis < spec.shape.rank(); ++axis) {
    if (spec.shape[axis] != other.shape[axis]) spec.shape[axis] = kVaries;
  }
  spec.meaning = common_meaning(spec.meaning, other.meaning);
  return {spec};
}

}  // namespace

Schema split_schema() {
  return {.name = kSplitOp,
          .doc =
              "Sends each sample of its first input to one output, as its second input is true "
              "or false. A conditional adds it where it is needed.",
          .min_inputs = 2,
          .max_inputs = 2,
          .outputs = {"true", "false"},
          .role = Role::split,
          .supports_gpu = true,
          .cpu_inputs = {1},
          .light = true,
          .treatment = Treatment::keeps,
          .hands_on_input = true,
          .infer = [](const BoundNode& node) {
            check_predicate(node.inputs[1]);
            return std::vector(2, node.inputs[0]);
          }};
}

Schema merge_schema() {
  return {.name = kMergeOp,
          .doc =
              "Takes each sample from its first or its second input, as its third is true or "
              "false. A conditional ends in one.",
          .min_inputs = 3,
          .max_inputs = 3,
          .role = Role::merge,
          .supports_gpu = true,
          .cpu_inputs = {2},
          .light = true,
          .treatment = Treatment::states,
          .infer = infer_merge};
}

}  // namespace headrace

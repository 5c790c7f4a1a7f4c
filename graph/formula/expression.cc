#include "graph/formula/expression.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/limits.h"
#include "graph/bound_node.h"
#include "graph/build/constant.h"
#include "graph/build/meaning.h"

namespace headrace {
namespace {

using enum Operation;

DType signed_dtype(std::int64_t bytes) {
  if (bytes <= 2) return DType::int16;
  return bytes == 4 ? DType::int32 : DType::int64;
}

DType working_dtype(const TypedTerm& typed) {
  const Operation operation = typed.term->operation;
  DType dtype = typed.operands.back().spec.dtype;
  for (std::size_t index = operation == where ? 1 : 0; index < typed.operands.size(); ++index)
    dtype = promote_types(dtype, typed.operands[index].spec.dtype);
  if (is_real_valued(operation)) return is_float(dtype) ? dtype : DType::float32;
  if (is_bitwise(operation) && is_float(dtype))
    throw GraphError(
        fmt::format("'{}' takes integers, not {}", name_of(operation), name_of(dtype)));
  constexpr std::array kNeedNumbers = {negate, add,   subtract,   floor_divide,
                                       modulo, power, shift_left, shift_right};
  if (dtype == DType::boolean && std::ranges::count(kNeedNumbers, operation) > 0) {
    throw GraphError(
        fmt::format("'{}' is not defined on bool alone; cast an operand, or use &, |, ^ or ~",
                    name_of(operation)));
  }
  return dtype;
}

// Gives `result` the shape and layout that it has together with `operand`.
void broadcast_into(TensorSpec& result, const TensorSpec& operand, Operation operation) {
  const std::optional<Shape> shape = broadcast(result.shape, operand.shape);
  if (!shape) {
    throw GraphError(fmt::format("'{}' cannot broadcast shapes {} and {}", name_of(operation),
                                 to_string(result.shape), to_string(operand.shape)));
  }
  if (operand.layout.ends_with(result.layout)) {
    result.layout = operand.layout;
  } else if (!result.layout.ends_with(operand.layout)) {
    throw GraphError(fmt::format("'{}' cannot join layouts {} and {}; one must end with the other",
                                 name_of(operation), result.layout, operand.layout));
  }
  result.shape = *shape;
}

}  // namespace

DType promote_types(DType first, DType second) {
  const auto [lower, higher] = std::minmax(first, second);
  // Neither of the two narrow floats holds all values of the other.
  if (higher == DType::bfloat16 && lower != higher && is_float(lower))
    return std::max(lower, DType::float32);
  if (is_float(higher) || lower == DType::boolean || is_signed(lower) == is_signed(higher))
    return higher;
  const auto bytes_when_signed = [](DType dtype) {
    return size_of(dtype) * (is_signed(dtype) ? 1 : 2);
  };
  return signed_dtype(std::max(bytes_when_signed(lower), bytes_when_signed(higher)));
}

std::optional<Shape> broadcast(const Shape& first, const Shape& second) {
  if (first.rank() < second.rank()) return broadcast(second, first);
  Shape shape = first;
  for (int axis = 0; axis < second.rank(); ++axis) {
    std::int64_t& extent = shape[first.rank() - second.rank() + axis];
    const std::int64_t other = second[axis];
    if (extent == 1 || (extent == kVaries && other != 1)) {
      extent = other;
    } else if (other != extent && other != 1 && other != kVaries) {
      return std::nullopt;
    }
  }
  return shape;
}

TypedTerm infer_types(const Term& term, const std::vector<TensorSpec>& inputs) {
  TypedTerm typed{.term = &term};
  if (term.operation == input) {
    typed.spec = inputs.at(term.input);
  } else if (term.operation == literal) {
    typed.spec.dtype = literal_tensor(term.literal).dtype();
  }
  if (term.operands.empty()) return typed;
  for (const Term& operand : term.operands) {
    typed.operands.push_back(infer_types(operand, inputs));
    broadcast_into(typed.spec, typed.operands.back().spec, term.operation);
  }
  if (std::ssize(typed.spec.layout) != typed.spec.shape.rank()) typed.spec.layout.clear();
  typed.spec.dtype = typed.working_dtype = working_dtype(typed);
  if (is_comparison(term.operation) || term.operation == logical_not)
    typed.spec.dtype = DType::boolean;
  if (term.operation == cast) typed.spec.dtype = term.cast_to;
  // Meanings are inferred term by term, so that a fused formula gets the same meaning as the
  // separate vertices that it replaced.
  std::vector<TensorSpec> operands;
  operands.reserve(typed.operands.size());
  for (const TypedTerm& operand : typed.operands) operands.push_back(operand.spec);
  typed.spec.meaning = term.operation == cast
                           ? meaning_after(Treatment::moves, operands.front(), typed.spec)
                           : meaning_of_elementwise(operands, typed.spec);
  return typed;
}

Schema expression_schema() {
  return {
      .name = kExpressionOp,
      .doc = "Evaluates a formula on every element, in one pass. Arithmetic on edges becomes one.",
      .max_inputs = limits::kFormulaInputs,
      .arguments = {arg::text("formula",
                              "Such as `($0 - 128) / $1`, where `$0` is the first input.")
                        .required()},
      .role = Role::formula,
      .supports_gpu = true,
      .light = true,
      .treatment = Treatment::states,
      .infer =
          [](const BoundNode& node) {
            const Term formula =
                parse_formula(node.text("formula")).with_inputs(Term::inputs(node.inputs.size()));
            for (int index = 0; index < std::ssize(node.inputs); ++index) {
              if (!formula.uses_input(index))
                throw GraphError(fmt::format("its formula does not use ${}", index));
            }
            return std::vector{infer_types(formula, node.inputs).spec};
          },
  };
}

}  // namespace headrace

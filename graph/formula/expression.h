#pragma once

#include <optional>
#include <vector>

#include "core/tensor.h"
#include "graph/formula/formula.h"
#include "graph/schema.h"

// The operator that evaluates a formula, and the rules for its types and shapes.
namespace headrace {

inline constexpr const char* kExpressionOp = "expression";

Schema expression_schema();

// The dtype to which two operands are converted before they are combined.
DType promote_types(DType first, DType second);

// A term with its types settled.
struct TypedTerm {
  const Term* term = nullptr;
  std::vector<TypedTerm> operands{};
  DType working_dtype = DType::uint8;  // What the operands are converted to.
  TensorSpec spec{};
};

// `term` must outlive the result. Throws GraphError.
TypedTerm infer_types(const Term& term, const std::vector<TensorSpec>& inputs);

// The shape of an elementwise result. Axes are aligned on the right, as in NumPy. Nothing if no
// samples of these shapes could be broadcast together.
std::optional<Shape> broadcast(const Shape& first, const Shape& second);

}  // namespace headrace

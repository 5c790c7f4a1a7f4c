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

// The type in which two operands meet.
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

// Aligned on the right, as in NumPy. Nothing if the two can never agree.
std::optional<Shape> broadcast(const Shape& first, const Shape& second);

}  // namespace headrace

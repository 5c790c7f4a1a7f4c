#pragma once

#include <type_traits>

#include "graph/builder.h"

// C++ operators on the results of calls. `GraphBuilder::compute` has the rest, and the functions.
namespace headrace {

// An operand with the place where it was written, since an operator cannot take one more argument.
struct Located {
  template <typename T>
    requires std::is_arithmetic_v<T> || std::is_same_v<T, Edge> || std::is_same_v<T, Call> ||
                 std::is_same_v<T, Tensor>
  Located(const T& value, SourceLocation where = SourceLocation::here())
      : operand(value), where(std::move(where)) {}

  Operand operand;
  SourceLocation where;
};

inline Edge apply_formula(const char* formula, const std::vector<Operand>& operands,
                          const SourceLocation& where) {
  for (const Operand& operand : operands) {
    if (const auto* edge = std::get_if<Edge>(&operand.content))
      return edge->builder().compute(formula, operands, {}, where);
  }
  throw GraphError(to_string(where) + ": one operand must come from an operator");
}

#define HEADRACE_INFIX(symbol)                                                            \
  inline Edge operator symbol(const Located& left, const Located& right) {                \
    return apply_formula("$0 " #symbol " $1", {left.operand, right.operand}, left.where); \
  }
HEADRACE_INFIX(+)
HEADRACE_INFIX(-)
HEADRACE_INFIX(*)
HEADRACE_INFIX(/)
HEADRACE_INFIX(%)
HEADRACE_INFIX(&)
HEADRACE_INFIX(|)
HEADRACE_INFIX(^)
HEADRACE_INFIX(<<)
HEADRACE_INFIX(>>)
HEADRACE_INFIX(==)
HEADRACE_INFIX(!=)
HEADRACE_INFIX(<)
HEADRACE_INFIX(<=)
HEADRACE_INFIX(>)
HEADRACE_INFIX(>=)
#undef HEADRACE_INFIX

inline Edge operator-(const Located& value) {
  return apply_formula("-$0", {value.operand}, value.where);
}
inline Edge operator~(const Located& value) {
  return apply_formula("~$0", {value.operand}, value.where);
}
inline Edge operator!(const Located& value) {
  return apply_formula("not $0", {value.operand}, value.where);
}

}  // namespace headrace

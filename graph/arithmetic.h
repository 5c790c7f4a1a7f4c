#pragma once

#include <type_traits>

#include "graph/builder.h"

// Lets C++ code write arithmetic on edges, as in `(image - 128) / 2`. For functions such as sqrt,
// and for operations that C++ has no symbol for, use `GraphBuilder::compute`.
namespace headrace {

// An operand and the source line where it was written. An overloaded C++ operator cannot have a
// default argument to capture the line, so the conversion to this type captures it.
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

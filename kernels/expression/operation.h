#pragma once

#include <cstdint>

namespace headrace {

// What a term of a formula, or an instruction that was compiled from one, does.
enum class Operation : std::uint8_t {
  input,
  literal,
  cast,
  where,
  clamp,
  logical_not,

  // These keep the type that their operands are promoted to.
  negate,
  abs,
  add,
  subtract,
  multiply,
  floor_divide,
  modulo,
  power,
  min,
  max,

  // These keep that type too, but take no floats.
  invert,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,

  // These give bool.
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,

  // These compute in floating point. Operands that are all integers become float32.
  divide,
  fpow,
  fabs,
  floor,
  ceil,
  round,
  sqrt,
  rsqrt,
  cbrt,
  exp,
  log,
  log2,
  log10,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  atan2,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,

  // These cannot be written in a formula. Only the compiler emits them.
  convert,  // As a C++ cast does: it promotes, or wraps around.
  order,    // -1, 0 or 1 as an int64 is below, at or above a uint64.
};

constexpr bool is_bitwise(Operation operation) {
  return operation >= Operation::invert && operation <= Operation::shift_right;
}
constexpr bool is_comparison(Operation operation) {
  return operation >= Operation::equal && operation <= Operation::greater_equal;
}
constexpr bool is_real_valued(Operation operation) {
  return operation >= Operation::divide && operation <= Operation::atanh;
}
// On integers, these fail a sample whose divisor is zero.
constexpr bool needs_divisor(Operation operation) {
  return operation == Operation::floor_divide || operation == Operation::modulo;
}

}  // namespace headrace

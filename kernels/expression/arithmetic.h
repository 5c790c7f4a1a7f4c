#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

#include "kernels/expression/elementary.h"
#include "kernels/expression/instruction.h"

// What each instruction does to one element. The CPU and the GPU share these definitions, so that
// they follow the same rules. Each brings its own Machine, which holds the registers.
//
// A Machine has `apply<T>(function)`, which calls `function` with one to three operands of type T
// for each of its elements, and a static `to_half(value)`, which rounds to a float16's precision.
namespace headrace::arithmetic {

// Integer arithmetic in formulas wraps around. C++ promises that only for unsigned types, so
// operands are made unsigned first.
template <typename T>
constexpr auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<T>>(value);
  } else {
    return value;
  }
}

template <typename T>
constexpr bool is_negative(T value) {
  if constexpr (std::is_signed_v<T>) return value < 0;
  return false;
}

// Ties go away from zero. Unlike std::round, it vectorizes.
template <typename T>
constexpr T round(T value) {
  constexpr T kBelowHalf = T{0.5} - std::numeric_limits<T>::epsilon() / 4;
  return std::trunc(value + std::copysign(kBelowHalf, value));
}

// The result has the sign of the divisor, as in Python.
template <typename T>
constexpr T modulo(T a, T b) {
  T rest = 0;
  if constexpr (std::is_floating_point_v<T>) {
    rest = std::fmod(a, b);
  } else if (b != 0 && !(is_negative(b) && b == T(-1))) {
    rest = a % b;
  }
  return rest != 0 && is_negative(rest) != is_negative(b) ? rest + b : rest;
}

template <typename T>
constexpr T floor_divide(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::floor(a / b);
  } else {
    if (b == 0) return 0;
    if (is_negative(b) && b == T(-1)) return static_cast<T>(-wrapping(a));
    return a / b - (a % b != 0 && is_negative(a) != is_negative(b) ? 1 : 0);
  }
}

template <typename T>
constexpr T integer_power(T base, T exponent) {
  if (is_negative(exponent) && base != 1 && base != T(-1)) return 0;
  auto result = wrapping(T{1});
  auto factor = wrapping(base);
  for (auto bits = wrapping(exponent); bits != 0; bits >>= 1, factor *= factor) {
    if ((bits & 1) != 0) result *= factor;
  }
  return static_cast<T>(result);
}

// Does what saturate_cast does, but in a form that vectorizes for the 8-bit and 16-bit integers of
// images and sound.
template <typename Machine, typename To, typename From>
constexpr Lane<To> cast(From value) {
  if constexpr (std::is_same_v<To, Half>) {
    return Machine::to_half(static_cast<double>(value));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return saturate_cast<float>(saturate_cast<BFloat16>(value));
  } else if constexpr (std::is_floating_point_v<From> && sizeof(To) <= 2 &&
                       !std::is_same_v<To, bool>) {
    constexpr auto kLeast = static_cast<From>(std::numeric_limits<To>::min());
    constexpr auto kMost = static_cast<From>(std::numeric_limits<To>::max());
    value = std::isnan(value) ? 0 : value;
    value = value < kLeast ? kLeast : value;
    return static_cast<Lane<To>>(round(value > kMost ? kMost : value));
  } else {
    return saturate_cast<To>(value);
  }
}

// Processors disagree on the bits of a NaN, so every NaN is replaced by one fixed NaN before it is
// stored.
template <typename T>
constexpr T canonical(T value) {
  if constexpr (std::is_floating_point_v<T>)
    return std::isnan(value) ? std::numeric_limits<T>::quiet_NaN() : value;
  return value;
}

template <typename T, typename Machine>
constexpr void change_type(const Instruction& instruction, Machine& machine) {
  visit_dtype(instruction.dtype, [&]<typename To>(To) {
    // `convert` never turns a float into an integer, so those cases are not compiled.
    constexpr bool kPromotes = std::is_integral_v<T> || !std::is_integral_v<To>;
    if (instruction.operation == Operation::cast) {
      machine.template apply<T>([](T a) { return cast<Machine, To>(a); });
    } else if constexpr (kPromotes && !kIsNarrowFloat<To>) {
      machine.template apply<T>([](T a) { return static_cast<Lane<To>>(static_cast<To>(a)); });
    }
  });
}

// NOLINTBEGIN(bugprone-macro-parentheses): `parameters` brings its own.
#define HEADRACE_CASE(name, parameters, result) \
  case Operation::name:                         \
    return machine.template apply<T>([] parameters { return (result); })
// NOLINTEND(bugprone-macro-parentheses)
// Calls the C library's function in double, since its float forms differ between processors.
#define HEADRACE_LIBRARY_CASE(name) HEADRACE_CASE(name, (T a), T(std::name(double{a})))

template <typename T, typename Machine>
constexpr void execute_on_floats(Operation operation, Machine& machine) {
  if constexpr (std::is_same_v<T, float>) {
    switch (operation) {
      HEADRACE_CASE(power, (T a, T b), T(elementary::pow(a, b)));
      HEADRACE_CASE(exp, (T a), T(elementary::exp(a)));
      HEADRACE_CASE(log, (T a), T(elementary::log(a)));
      HEADRACE_CASE(log2, (T a), T(elementary::log(a) * std::numbers::log2e));
      HEADRACE_CASE(log10, (T a), T(elementary::log(a) * std::numbers::log10e));
      default:
        break;
    }
  }
  switch (operation) {
    HEADRACE_CASE(abs, (T a), std::fabs(a));
    HEADRACE_CASE(divide, (T a, T b), a / b);
    HEADRACE_CASE(floor, (T a), std::floor(a));
    HEADRACE_CASE(ceil, (T a), std::ceil(a));
    HEADRACE_CASE(round, (T a), round(a));
    HEADRACE_CASE(sqrt, (T a), std::sqrt(a));
    HEADRACE_CASE(rsqrt, (T a), 1 / std::sqrt(a));
    HEADRACE_CASE(min, (T a, T b), a < b || std::isnan(a) ? a : b);
    HEADRACE_CASE(max, (T a, T b), a > b || std::isnan(a) ? a : b);
    HEADRACE_CASE(power, (T a, T b), T(std::pow(double{a}, double{b})));
    HEADRACE_CASE(atan2, (T a, T b), T(std::atan2(double{a}, double{b})));
    HEADRACE_LIBRARY_CASE(cbrt);
    HEADRACE_LIBRARY_CASE(exp);
    HEADRACE_LIBRARY_CASE(log);
    HEADRACE_LIBRARY_CASE(log2);
    HEADRACE_LIBRARY_CASE(log10);
    HEADRACE_LIBRARY_CASE(sin);
    HEADRACE_LIBRARY_CASE(cos);
    HEADRACE_LIBRARY_CASE(tan);
    HEADRACE_LIBRARY_CASE(asin);
    HEADRACE_LIBRARY_CASE(acos);
    HEADRACE_LIBRARY_CASE(atan);
    HEADRACE_LIBRARY_CASE(sinh);
    HEADRACE_LIBRARY_CASE(cosh);
    HEADRACE_LIBRARY_CASE(tanh);
    HEADRACE_LIBRARY_CASE(asinh);
    HEADRACE_LIBRARY_CASE(acosh);
    HEADRACE_LIBRARY_CASE(atanh);
    default:
      break;
  }
}

template <typename T, typename Machine>
constexpr void execute_on_integers(Operation operation, Machine& machine) {
  constexpr unsigned kBits = 8 * sizeof(T);
  switch (operation) {
    HEADRACE_CASE(abs, (T a), is_negative(a) ? T(-wrapping(a)) : a);
    HEADRACE_CASE(power, (T a, T b), integer_power(a, b));
    HEADRACE_CASE(min, (T a, T b), a < b ? a : b);
    HEADRACE_CASE(max, (T a, T b), a > b ? a : b);
    HEADRACE_CASE(invert, (T a), T(~a));
    HEADRACE_CASE(bit_and, (T a, T b), T(a & b));
    HEADRACE_CASE(bit_or, (T a, T b), T(a | b));
    HEADRACE_CASE(bit_xor, (T a, T b), T(a ^ b));
    HEADRACE_CASE(shift_left, (T a, T b), wrapping(b) < kBits ? T(wrapping(a) << b) : T{0});
    HEADRACE_CASE(shift_right, (T a, T b),
                  wrapping(b) < kBits ? a >> b : T(is_negative(a) ? -1 : 0));
    HEADRACE_CASE(
        order, (T a, T b),
        is_negative(a) ? -1 : int{wrapping(a) > wrapping(b)} - int{wrapping(a) < wrapping(b)});
    default:
      break;
  }
}

template <typename T, typename Machine>
constexpr void execute_in_lane(const Instruction& instruction, Machine& machine) {
  switch (instruction.operation) {
    HEADRACE_CASE(where, (T a, T b, T c), a != 0 ? b : c);
    HEADRACE_CASE(logical_not, (T a), int{a == 0});
    HEADRACE_CASE(negate, (T a), T(-wrapping(a)));
    HEADRACE_CASE(add, (T a, T b), T(wrapping(a) + wrapping(b)));
    HEADRACE_CASE(subtract, (T a, T b), T(wrapping(a) - wrapping(b)));
    HEADRACE_CASE(multiply, (T a, T b), T(wrapping(a) * wrapping(b)));
    HEADRACE_CASE(floor_divide, (T a, T b), floor_divide(a, b));
    HEADRACE_CASE(modulo, (T a, T b), modulo(a, b));
    HEADRACE_CASE(equal, (T a, T b), int{a == b});
    HEADRACE_CASE(not_equal, (T a, T b), int{a != b});
    HEADRACE_CASE(less, (T a, T b), int{a < b});
    HEADRACE_CASE(less_equal, (T a, T b), int{a <= b});
    HEADRACE_CASE(greater, (T a, T b), int{a > b});
    HEADRACE_CASE(greater_equal, (T a, T b), int{a >= b});
    case Operation::cast:
    case Operation::convert:
      return change_type<T>(instruction, machine);
    default:
      if constexpr (std::is_integral_v<T>) {
        return execute_on_integers<T>(instruction.operation, machine);
      } else {
        return execute_on_floats<T>(instruction.operation, machine);
      }
  }
}

#undef HEADRACE_LIBRARY_CASE
#undef HEADRACE_CASE

// Executes one instruction. It must not be an input or a literal, which each Machine loads itself.
template <typename Machine>
constexpr void execute(const Instruction& instruction, Machine& machine) {
  visit_dtype(instruction.lane, [&]<typename T>(T) {
    if constexpr (std::is_same_v<T, Lane<T>>) execute_in_lane<T>(instruction, machine);
  });
}

}  // namespace headrace::arithmetic

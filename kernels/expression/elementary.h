#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

// exp, log and pow for float32. Unlike the C library's they vectorize, and give the same bits on
// every processor and on a GPU. They work in double, so that rounding to float hides their error.
namespace headrace::elementary {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// The tail of the Taylor series of exp that starts at the term of degree `Degree`, divided by that
// term. For degree 0, this is exp(x).
template <int Degree = 0>
[[gnu::always_inline]] constexpr double exp_series(double x) {
  if constexpr (Degree == 11) {
    return 1;
  } else {
    return 1 + x * (1.0 / (Degree + 1)) * exp_series<Degree + 1>(x);
  }
}

// The series of atanh(s) / s in the square of s.
template <int Degree = 0>
[[gnu::always_inline]] constexpr double atanh_series(double square) {
  if constexpr (Degree == 9) {
    return 1.0 / (2 * Degree + 1);
  } else {
    return 1.0 / (2 * Degree + 1) + square * atanh_series<Degree + 1>(square);
  }
}

[[gnu::always_inline]] constexpr double exp(double x) {
  constexpr double kBeyondFloat = 150;
  constexpr double kRounder = 0x1.8p52;  // Adding it leaves the nearest integer in the low bits.
  x = x < -kBeyondFloat ? -kBeyondFloat : x;
  x = x > kBeyondFloat ? kBeyondFloat : x;
  const double shifted = x * std::numbers::log2e + kRounder;
  const auto scale = std::bit_cast<double>((std::bit_cast<std::uint64_t>(shifted) + 1023) << 52);
  return scale * exp_series(x - (shifted - kRounder) * std::numbers::ln2);
}

// `x` came from a float, so it is never subnormal.
[[gnu::always_inline]] constexpr double log(double x) {
  constexpr auto kLeastMantissa = std::bit_cast<std::uint64_t>(std::numbers::sqrt2 / 2);
  constexpr std::uint64_t kBias = 1024;
  const auto bits = std::bit_cast<std::uint64_t>(x);
  const std::uint64_t biased = (bits - kLeastMantissa + (kBias << 52)) >> 52;
  const auto mantissa = std::bit_cast<double>(bits - ((biased - kBias) << 52));
  const double exponent =
      std::bit_cast<double>(biased | std::bit_cast<std::uint64_t>(0x1p52)) - (0x1p52 + kBias);
  const double s = (mantissa - 1) / (mantissa + 1);
  double result = exponent * std::numbers::ln2 + 2 * s * atanh_series(s * s);
  result = x == kInfinity ? kInfinity : result;
  result = x > 0 ? result : kNan;
  return x == 0 ? -kInfinity : result;
}

[[gnu::always_inline]] constexpr double pow(double base, double exponent) {
  const double size = std::fabs(base);
  double result = exp(exponent * log(size));
  result = size == 1 && std::fabs(exponent) == kInfinity ? 1 : result;
  const bool is_whole = std::trunc(exponent) == exponent;
  const bool is_even = std::trunc(exponent / 2) == exponent / 2;
  result = is_whole && !is_even ? std::copysign(result, base) : result;
  result = !is_whole && base < 0 && size != kInfinity ? kNan : result;
  return exponent == 0 || base == 1 ? 1 : result;
}

}  // namespace headrace::elementary

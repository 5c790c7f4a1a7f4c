#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace headrace {

// An IEEE binary16 number. Conversion rounds to nearest even on every machine.
class Half {
 public:
  Half() = default;
  explicit Half(double value);
  explicit operator double() const;

 private:
  std::uint16_t bits_ = 0;
};

// The upper half of a float32. Conversion goes by way of float32 and rounds to nearest even, as in
// PyTorch.
class BFloat16 {
 public:
  BFloat16() = default;
  constexpr explicit BFloat16(double value) {
    constexpr std::uint32_t kNan = 0x7fc0;
    const auto wide = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    const bool is_nan = (wide & 0x7fffffff) > 0x7f800000;
    bits_ = static_cast<std::uint16_t>(is_nan ? kNan : (wide + 0x7fff + (wide >> 16 & 1)) >> 16);
  }
  constexpr explicit operator double() const {
    return std::bit_cast<float>(std::uint32_t{bits_} << 16);
  }

 private:
  std::uint16_t bits_ = 0;
};

template <typename T>
inline constexpr bool kIsNarrowFloat = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

// Digests hash these numbers, so new types go at the end.
enum class DType : std::uint8_t {
  boolean,
  uint8,
  int8,
  uint16,
  int16,
  uint32,
  int32,
  uint64,
  int64,
  float16,
  float32,
  float64,
  bfloat16,
};

// The element type of each DType, in the same order.
using ElementTypes =
    std::tuple<bool, std::uint8_t, std::int8_t, std::uint16_t, std::int16_t, std::uint32_t,
               std::int32_t, std::uint64_t, std::int64_t, Half, float, double, BFloat16>;

const std::vector<std::string>& dtype_names();
const std::string& name_of(DType dtype);
DType dtype_named(std::string_view name);
std::int64_t size_of(DType dtype);
constexpr bool is_float(DType dtype) { return dtype >= DType::float16; }
constexpr bool is_narrow_float(DType dtype) {
  return dtype == DType::float16 || dtype == DType::bfloat16;
}
constexpr bool is_signed(DType dtype) {
  return is_float(dtype) || dtype == DType::int8 || dtype == DType::int16 ||
         dtype == DType::int32 || dtype == DType::int64;
}

template <typename T, std::size_t Index = 0>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<std::remove_const_t<T>, std::tuple_element_t<Index, ElementTypes>>) {
    return static_cast<DType>(Index);
  } else {
    return dtype_of<T, Index + 1>();
  }
}

// This and saturate_cast are constexpr so that device code can call them.
// Calls `visitor` with a zero of the element type of `dtype`.
template <std::size_t Index = 0, typename Visitor>
constexpr auto visit_dtype(DType dtype, const Visitor& visitor) {
  if constexpr (Index + 1 < std::tuple_size_v<ElementTypes>) {
    if (static_cast<std::size_t>(dtype) != Index) return visit_dtype<Index + 1>(dtype, visitor);
  }
  return visitor(std::tuple_element_t<Index, ElementTypes>{});
}

// Converts with rounding to nearest (ties away from zero) and saturation. NaN becomes integer 0.
template <typename To, typename From>
constexpr To saturate_cast(From value) {
  using Range = std::numeric_limits<To>;
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kIsNarrowFloat<From> || std::is_same_v<From, bool>) {
    return saturate_cast<To>(static_cast<double>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (kIsNarrowFloat<To>) {
    return To(static_cast<double>(value));
  } else if constexpr (std::is_floating_point_v<To>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_integral_v<From>) {
    if (std::cmp_less(value, Range::min())) return Range::min();
    return std::cmp_greater(value, Range::max()) ? Range::max() : static_cast<To>(value);
  } else {
    if (std::isnan(value)) return 0;
    const From rounded = std::round(value);
    if (rounded <= static_cast<From>(Range::min())) return Range::min();
    return rounded >= static_cast<From>(Range::max()) ? Range::max() : static_cast<To>(rounded);
  }
}

}  // namespace headrace

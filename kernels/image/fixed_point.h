#pragma once

#include <cstdint>

namespace headrace {

// The number of fractional bits in a filter weight. It is Pillow's, and the most with which a sum
// of weighted bytes still fits an int32.
inline constexpr int kWeightBits = 22;

inline std::int32_t to_fixed_point(double weight) {
  return static_cast<std::int32_t>(weight * (1 << kWeightBits) + (weight < 0 ? -0.5 : 0.5));
}

// The grey level of a colour by Pillow's formula. Each channel may have up to 16 bits.
constexpr std::uint32_t luma(std::uint32_t red, std::uint32_t green, std::uint32_t blue) {
  return (red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16;
}

}  // namespace headrace

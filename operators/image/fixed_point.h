#pragma once

#include <cstdint>

namespace headrace {

// Pillow's precision: the most that lets a sum of weighted bytes fit an int32.
inline constexpr int kWeightBits = 22;

inline std::int32_t to_fixed_point(double weight) {
  return static_cast<std::int32_t>(weight * (1 << kWeightBits) + (weight < 0 ? -0.5 : 0.5));
}

}  // namespace headrace

#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "core/limits.h"

namespace headrace {

// Stands for an extent that differs from sample to sample. It appears only in a TensorSpec.
inline constexpr std::int64_t kVaries = -1;

// The extents of a tensor, outermost first. A scalar has rank 0.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<std::int64_t> extents)
      : Shape(std::span(extents.begin(), extents.size())) {}
  explicit Shape(std::span<const std::int64_t> extents);

  int rank() const { return rank_; }
  std::int64_t operator[](int axis) const { return extents_[axis]; }
  std::int64_t& operator[](int axis) { return extents_[axis]; }
  const std::int64_t* begin() const { return extents_.data(); }
  const std::int64_t* end() const { return extents_.data() + rank_; }

  bool is_fixed() const;
  // True if `shape` has this rank and equals this one wherever this one does not vary.
  bool admits(const Shape& shape) const;
  // Saturates at the largest int64, so that a size check cannot be fooled by overflow.
  std::int64_t elements() const;
  Shape with_outer(std::int64_t extent) const;

  bool operator==(const Shape&) const = default;

 private:
  // One spare axis lets samples of the highest rank be stacked.
  std::array<std::int64_t, limits::kRank + 1> extents_{};
  int rank_ = 0;
};

// For example "[?, ?, 3]".
std::string to_string(const Shape& shape);

}  // namespace headrace

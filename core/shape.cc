#include "core/shape.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "core/error.h"

namespace headrace {

Shape::Shape(std::span<const std::int64_t> extents) : rank_(static_cast<int>(extents.size())) {
  if (extents.size() > extents_.size()) {
    throw Error(fmt::format("a shape has {} axes; the limit is {}", extents.size(), limits::kRank));
  }
  std::copy(extents.begin(), extents.end(), extents_.begin());
}

bool Shape::is_fixed() const {
  return std::all_of(begin(), end(), [](std::int64_t extent) { return extent >= 0; });
}

bool Shape::admits(const Shape& shape) const {
  return std::equal(
      begin(), end(), shape.begin(), shape.end(),
      [](std::int64_t own, std::int64_t other) { return own == kVaries || own == other; });
}

std::int64_t Shape::elements() const {
  std::int64_t product = 1;
  for (const std::int64_t extent : *this) {
    if (__builtin_mul_overflow(product, extent, &product)) {
      product = std::numeric_limits<std::int64_t>::max();
    }
  }
  return product;
}

Shape Shape::with_outer(std::int64_t extent) const {
  std::vector<std::int64_t> extents = {extent};
  extents.insert(extents.end(), begin(), end());
  return Shape(extents);
}

std::string to_string(const Shape& shape) {
  std::vector<std::string> extents;
  for (const std::int64_t extent : shape) {
    extents.push_back(extent == kVaries ? "?" : std::to_string(extent));
  }
  return fmt::format("[{}]", fmt::join(extents, ", "));
}

}  // namespace headrace

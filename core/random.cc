#include "core/random.h"

#include <Random123/philox.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace headrace {

std::uint64_t RandomStream::bits() {
  const std::uint64_t lane = drawn_ % block_.size();
  if (lane == 0) {
    const auto block = r123::Philox4x64()({{drawn_ / block_.size(), sample_id_, epoch_, 0}},
                                          {{key_.seed, key_.name_hash}});
    std::copy(block.begin(), block.end(), block_.begin());
  }
  ++drawn_;
  return block_[lane];
}

double RandomStream::uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

std::int64_t RandomStream::below(std::int64_t bound) {
  const auto range = static_cast<std::uint64_t>(bound);
  const std::uint64_t uneven = -range % range;  // Draws below this would favour small results.
  std::uint64_t draw = bits();
  while (draw < uneven) draw = bits();
  return static_cast<std::int64_t>(draw % range);
}

double RandomStream::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

}  // namespace headrace

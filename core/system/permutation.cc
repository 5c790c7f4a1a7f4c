#include "core/system/permutation.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace headrace {
namespace {

// Narrower networks shuffle tiny datasets unevenly.
constexpr int kMinimumHalfBits = 3;

// The finalizer of SplitMix64.
std::uint64_t mix(std::uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

}  // namespace

Permutation::Permutation(std::int64_t size, RandomKey key, std::int64_t epoch)
    : size_(size),
      half_bits_(std::max(kMinimumHalfBits, static_cast<int>(std::bit_width(size_ - 1) + 1) / 2)) {
  RandomStream stream(key, epoch, 0);
  for (std::uint64_t& round_key : round_keys_) round_key = stream.bits();
}

std::int64_t Permutation::operator()(std::int64_t position) const {
  const std::uint64_t mask = (std::uint64_t{1} << half_bits_) - 1;
  auto value = static_cast<std::uint64_t>(position);
  do {
    std::uint64_t left = value >> half_bits_;
    std::uint64_t right = value & mask;
    for (const std::uint64_t round_key : round_keys_) {
      left = std::exchange(right, (left + mix(right ^ round_key)) & mask);
    }
    value = left << half_bits_ | right;
  } while (value >= size_);
  return static_cast<std::int64_t>(value);
}

}  // namespace headrace

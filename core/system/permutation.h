#pragma once

#include <array>
#include <cstdint>

#include "core/random.h"

namespace headrace {

// A keyed shuffle of [0, size) in constant memory, with random access. It is a Feistel network
// over the next power of four, applied again until the result is in range.
class Permutation {
 public:
  Permutation(std::int64_t size, RandomKey key, std::int64_t epoch);

  std::int64_t operator()(std::int64_t position) const;

 private:
  std::uint64_t size_;
  int half_bits_;
  std::array<std::uint64_t, 12> round_keys_{};
};

}  // namespace headrace

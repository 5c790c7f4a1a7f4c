#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "gpu/kernels/kernel_tasks.h"

namespace headrace::gpu {

// Arrays laid end to end, to be uploaded in one piece.
class Table {
 public:
  // Rounds a size up, so that what follows it is aligned for any load.
  static constexpr std::int64_t padded(std::int64_t bytes) { return (bytes + 15) / 16 * 16; }

  template <typename T>
  InTable<T> add(const std::vector<T>& array) {
    const InTable<T> place{std::ssize(bytes_)};
    const std::span<const std::byte> added = std::as_bytes(std::span(array));
    bytes_.insert(bytes_.end(), added.begin(), added.end());
    bytes_.resize(padded(std::ssize(bytes_)));
    return place;
  }

  // Its size is padded, so tables can be laid end to end too.
  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  std::vector<std::byte> bytes_;
};

}  // namespace headrace::gpu

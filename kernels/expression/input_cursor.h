#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/expression/instruction.h"

namespace headrace {

// How many elements go through each instruction together.
inline constexpr std::int64_t kRunLength = 512;

// Reads an input of an expression in runs of consecutive elements. A contiguous input is read in
// place. Any other is first gathered into `staging`, which has kStagingBytes and is the caller's.
class InputCursor {
 public:
  static constexpr std::int64_t kStagingBytes = 2 * kRunLength * sizeof(std::uint64_t);

  InputCursor(const StridedView& view, std::byte* staging) : view_(&view), staging_(staging) {}

  // Returns `count` elements from `first` on. `count` is at most kRunLength, and the pointer is
  // valid until the next call.
  const std::byte* read(std::int64_t first, std::int64_t count, DType dtype);

 private:
  void gather(std::int64_t first, std::int64_t count, DType dtype);

  const StridedView* view_;
  std::byte* staging_;
  bool holds_pattern_ = false;
};

}  // namespace headrace

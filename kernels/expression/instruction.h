#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "core/dtype.h"
#include "core/limits.h"
#include "kernels/expression/operation.h"

// The types that the CPU's evaluator and the GPU's kernel share. All functions are constexpr so
// that device code can call them.
namespace headrace {

// The type in which registers hold elements of type T. Narrow types are widened, so that each
// operation has to be compiled for only five types.
template <typename T>
using Lane = std::conditional_t<
    kIsNarrowFloat<T>, float,
    std::conditional_t<(sizeof(T) < sizeof(std::int32_t)), std::int32_t,
                       std::conditional_t<std::is_same_v<T, std::uint32_t>, std::int64_t, T>>>;

constexpr DType lane_of(DType dtype) {
  return visit_dtype(dtype, []<typename T>(T) { return dtype_of<Lane<T>>(); });
}

// The number of registers of the GPU's machine. Its programs have no prologue, and then no formula
// within the limits on size needs more.
inline constexpr int kMostRegisters = 24;

// Writes one register from up to three others.
struct Instruction {
  Operation operation = Operation::literal;
  DType lane = DType::int32;   // The type in which its operands are held.
  DType dtype = DType::int32;  // The type of its result.
  std::uint16_t to = 0;
  std::array<std::uint16_t, 3> from{};
  std::uint64_t bits = 0;  // The number of an input, or a literal in its lane's type.

  constexpr bool can_fail() const { return needs_divisor(operation) && !is_float(lane); }
};

// Says where to find an input's value for each element of the output. Axes go from the innermost
// out. For example, a float32[3] that is broadcast over an output of shape [2, 4, 3] has two axes:
// an extent of 3 with a stride of 4 bytes, and then an extent of 8 with a stride of 0.
struct StridedView {
  struct Axis {
    std::int64_t extent = 1;
    std::int64_t stride_bytes = 0;  // Zero if it is broadcast.
  };

  const std::byte* origin = nullptr;
  std::array<Axis, limits::kRank> axes{};
  int rank = 0;

  // Adds an axis outside the others. If it merely continues the outermost axis, the two are merged.
  constexpr void add_outer(Axis axis) {
    if (axis.extent == 1) return;
    if (rank > 0 && axis.stride_bytes == axes[rank - 1].stride_bytes * axes[rank - 1].extent) {
      axes[rank - 1].extent *= axis.extent;
    } else {
      axes[rank++] = axis;
    }
  }

  constexpr const std::byte* at(std::int64_t element) const {
    const std::byte* place = origin;
    for (int axis = 0; axis + 1 < rank; ++axis) {
      place += element % axes[axis].extent * axes[axis].stride_bytes;
      element /= axes[axis].extent;
    }
    return rank == 0 ? place : place + element * axes[rank - 1].stride_bytes;
  }
};

}  // namespace headrace

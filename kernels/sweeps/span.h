#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

// What all tasks of sweeps (see sweep.h) share. A task's `run` computes the columns [begin, end) of
// one row, and no column depends on another. The CPU takes whole rows, in loops that the compiler
// vectorizes; a GPU thread takes one column. Everything is constexpr so that device code can call
// it.
namespace headrace::sweeps {

template <typename In, typename Out, typename Entry = float>
struct Span {
  const In* from;
  Out* to;
  const Entry* table;
  std::int64_t row;
  std::int64_t begin;
  std::int64_t end;
};

// The element types that a task is compiled for, which it names as `kTypes`. A pixel is uint8,
// uint16 or float32.
enum class Types : std::uint8_t {
  fixed,           // Those of its member type `Data`, which is a Span.
  bits,            // It only moves elements, as unsigned integers. The table holds such, too.
  same_pixels,     // One type of pixel on both sides.
  any_pixels,      // Any type of pixel on either side.
  keys_to_bits,    // From any integer, to elements that come from the table.
  pixels_to_sums,  // From any pixel to its member type `Sum`.
};

// Rounds and saturates. NaN becomes 0.
template <typename Out, typename Real>
constexpr Out to_pixel(Real value) {
  if constexpr (std::is_floating_point_v<Out>) {
    return static_cast<Out>(value);
  } else {
    constexpr auto kTop = static_cast<Real>(std::numeric_limits<Out>::max());
    value += static_cast<Real>(0.5);
    value = value > 0 ? value : 0;
    return static_cast<Out>(static_cast<std::int32_t>(value < kTop ? value : kTop));
  }
}

// What lies beyond the ends of an axis. `fill` and `blend` have a value there. They differ only in
// a warp: `fill` cuts hard at the edge, as Pillow does, and `blend` filters across it.
enum class Border : std::uint8_t { fill, edge, reflect, symmetric, wrap, blend };

// The place within an axis that `place` shows, or -1 for the fill value. For the places -2 to 2 of
// an axis of 3, that is:
//
//   edge  0 0 0 1 2     reflect  2 1 0 1 2     symmetric  1 0 0 1 2     wrap  1 2 0 1 2
constexpr std::int64_t shown_place(std::int64_t place, std::int64_t size, Border border) {
  if (place >= 0 && place < size) return place;
  if (border == Border::fill || border == Border::blend) return -1;
  if (border == Border::edge || size == 1) return place < 0 ? 0 : size - 1;
  if (border == Border::wrap) return (place % size + size) % size;
  const std::int64_t repeats_edge = border == Border::symmetric ? 1 : 0;
  const std::int64_t period = 2 * (size - 1 + repeats_edge);
  const std::int64_t phase = (place % period + period) % period;
  return phase < size ? phase : period - repeats_edge - phase;
}

}  // namespace headrace::sweeps

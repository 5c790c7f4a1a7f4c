#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>

#include "core/dtype.h"
#include "kernels/sweeps/tasks.h"
#include "kernels/sweeps/tone_tasks.h"
#include "kernels/sweeps/warp_tasks.h"

// Sweeps let an operator be written once for both the CPU and a GPU. The operator describes each
// pass over a sample as a grid of rows and columns whose cells do not depend on one another, and
// picks a task from this folder to compute them.
//
// For example, blurring an RGB image of 100x50 pixels horizontally is a Convolve over 50 rows of
// 300 columns. The CPU calls the task 50 times, for a whole row each. A GPU gives each of the
// 15,000 cells a thread, and runs them in one launch with the same pass of the batch's other
// samples.
namespace headrace {

namespace sweeps {
using Task = std::variant<Copy, ColorMatrix, Convolve, Lookup, MixTwo, Noise, ChunkMoments,
                          JoinMoments, Rescale, WarpNearest, WarpFiltered<2>, WarpFiltered<4>,
                          WarpVolumeNearest, WarpVolumeLinear, Gather, Resample, Tone, FromLevel,
                          FromGrey, FromSmooth, TowardsSums, AddWeighted, TurnHue, SumGreys,
                          MeanGrey, CountLevels, MakeCurves, ApplyCurves, BoxBlur>;
}  // namespace sweeps

// One pass of a task over one sample. It is plain data, so it can be copied to a GPU, and it owns
// none of the memory that it points to. `table` holds the task's constants, such as its weights.
struct Sweep {
  sweeps::Task task{};
  std::int64_t rows = 1;
  std::int64_t columns = 0;
  const void* from = nullptr;
  void* to = nullptr;
  DType from_dtype = DType::uint8;
  DType to_dtype = DType::uint8;
  const void* table = nullptr;

  // Finds the task's code for these dtypes, and calls `each(work)` once. `work(row, begin, end)`
  // computes the columns [begin, end) of one row, and `each` decides for which to call it.
  template <std::size_t Index = 0, typename Each>
  [[gnu::always_inline]] constexpr void visit(const Each& each) const {
    if constexpr (Index < std::variant_size_v<decltype(task)>) {
      if (const auto* found = std::get_if<Index>(&task)) return with_types(*found, each);
      visit<Index + 1>(each);
    }
  }

 private:
  // Tasks that do arithmetic on pixels are compiled for only these three types.
  template <typename Visitor>
  static constexpr void visit_pixel(DType dtype, const Visitor& visitor) {
    if (dtype == DType::uint8) return visitor(std::uint8_t{});
    dtype == DType::uint16 ? visitor(std::uint16_t{}) : visitor(float{});
  }

  // Tasks that only move elements treat each as an unsigned integer of its size.
  template <typename Visitor>
  static constexpr void visit_bits(DType dtype, const Visitor& visitor) {
    const std::size_t bytes = visit_dtype(dtype, [](auto zero) { return sizeof(zero); });
    if (bytes <= 2) return bytes == 1 ? visitor(std::uint8_t{}) : visitor(std::uint16_t{});
    bytes == 4 ? visitor(std::uint32_t{}) : visitor(std::uint64_t{});
  }

  template <typename In, typename Out, typename Entry = float, typename Task, typename Each>
  [[gnu::always_inline]] constexpr void call(const Task& kernel, const Each& each) const {
    each([&](std::int64_t row, std::int64_t begin, std::int64_t end) {
      kernel.run(sweeps::Span<In, Out, Entry>{static_cast<const In*>(from), static_cast<Out*>(to),
                                              static_cast<const Entry*>(table), row, begin, end});
    });
  }

  template <typename Task, typename Each>
  [[gnu::always_inline]] constexpr void with_types(const Task& kernel, const Each& each) const {
    using sweeps::Types;
    if constexpr (Task::kTypes == Types::fixed) {
      using Data = Task::Data;
      call<std::remove_cvref_t<decltype(*Data::from)>, std::remove_cvref_t<decltype(*Data::to)>>(
          kernel, each);
    } else if constexpr (Task::kTypes == Types::bits) {
      visit_bits(to_dtype, [&]<typename T>(T) { call<T, T, T>(kernel, each); });
    } else if constexpr (Task::kTypes == Types::same_pixels) {
      visit_pixel(to_dtype, [&]<typename T>(T) { call<T, T>(kernel, each); });
    } else if constexpr (Task::kTypes == Types::keys_to_bits) {
      visit_dtype(from_dtype, [&]<typename Key>(Key) {
        if constexpr (std::is_integral_v<Key>)
          visit_bits(to_dtype, [&]<typename T>(T) { call<Key, T, T>(kernel, each); });
      });
    } else if constexpr (Task::kTypes == Types::pixels_to_sums) {
      visit_pixel(from_dtype, [&]<typename In>(In) { call<In, typename Task::Sum>(kernel, each); });
    } else {
      visit_pixel(from_dtype, [&]<typename In>(In) {
        visit_pixel(to_dtype, [&]<typename Out>(Out) { call<In, Out>(kernel, each); });
      });
    }
  }
};

// Runs the sweep row by row, on the calling thread.
void run_on_cpu(const Sweep& sweep);

}  // namespace headrace

#pragma once

#include <cstdint>
#include <type_traits>

#include "gpu/kernels/kernel_tasks.h"
#include "kernels/image/fixed_point.h"

// The kernels, as the work of one thread. Threads never communicate, so the same source compiles
// for the host, where the tests run it over the whole grid.
#ifdef __CUDACC__
#include <cuda_fp16.h>
#define HEADRACE_KERNEL __device__ __forceinline__
#define HEADRACE_ANYWHERE __host__ __device__ __forceinline__
#define HEADRACE_UNROLL _Pragma("unroll")
#define HEADRACE_NO_UNROLL _Pragma("unroll 1")
#else
#define HEADRACE_KERNEL inline
#define HEADRACE_ANYWHERE inline
#define HEADRACE_UNROLL
#define HEADRACE_NO_UNROLL
#endif

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not device code.
namespace headrace::gpu {
namespace kernels {

#ifdef __CUDACC__
using Float16 = __half;
HEADRACE_KERNEL Float16 to_float16(float value) { return __float2half_rn(value); }
HEADRACE_ANYWHERE Float16 to_float16(double value) { return __double2half(value); }
HEADRACE_ANYWHERE float from_float16(Float16 value) { return __half2float(value); }
#else
using Float16 = Half;
inline Float16 to_float16(double value) { return Half(value); }
inline float from_float16(Float16 value) { return static_cast<float>(static_cast<double>(value)); }
#endif

template <typename T>
HEADRACE_KERNEL auto load(const std::byte* place) {
  if constexpr (std::is_same_v<T, Half>) {
    return from_float16(*reinterpret_cast<const Float16*>(place));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return saturate_cast<float>(*reinterpret_cast<const T*>(place));
  } else {
    return *reinterpret_cast<const T*>(place);
  }
}

template <typename T, typename From>
HEADRACE_KERNEL void store(std::byte* place, From value) {
  if constexpr (!std::is_same_v<T, Half>) {
    *reinterpret_cast<T*>(place) = saturate_cast<T>(value);
  } else if constexpr (std::is_same_v<From, float>) {
    *reinterpret_cast<Float16*>(place) = to_float16(value);
  } else {
    *reinterpret_cast<Float16*>(place) = to_float16(static_cast<double>(value));
  }
}

HEADRACE_KERNEL double load_number(DType dtype, const std::byte* place) {
  return visit_dtype(dtype,
                     [&](auto zero) { return static_cast<double>(load<decltype(zero)>(place)); });
}

HEADRACE_KERNEL void store_number(DType dtype, std::byte* place, double value) {
  visit_dtype(dtype, [&](auto zero) { store<decltype(zero)>(place, value); });
}

template <typename T>
HEADRACE_KERNEL const T* at(const RenderTask& task, InTable<T> array) {
  return reinterpret_cast<const T*>(task.table + array.offset);
}

HEADRACE_KERNEL std::byte* at(const Pixels& pixels, int x, int y, int channel) {
  return pixels.origin + y * pixels.row_bytes + x * pixels.pixel_bytes +
         channel * pixels.channel_bytes;
}

HEADRACE_KERNEL bool within(int place, int begin, int size) {
  return place >= begin && place < begin + size;
}

HEADRACE_KERNEL float normalize(float value, const ChannelInfo& channel, float shift) {
  return (value - channel.mean) * channel.factor + shift;
}

// A block's threads take neighbouring elements, so that their accesses coalesce.
template <typename Action>
HEADRACE_KERNEL void for_own_elements(const ConvertTask& task, std::int64_t block, int thread,
                                      const Action& action) {
  std::int64_t index = block * kBlockThreads * kConvertElements + thread;
  HEADRACE_NO_UNROLL
  for (int step = 0; step < kConvertElements && index < task.elements;
       ++step, index += kBlockThreads)
    action(index);
}

HEADRACE_KERNEL void convert(const ConvertTask& task, std::int64_t block, int thread) {
  visit_dtype(task.from_dtype, [&](auto from) {
    visit_dtype(task.to_dtype, [&](auto to) {
      using From = decltype(from);
      using To = decltype(to);
      for_own_elements(task, block, thread, [&](std::int64_t index) {
        if constexpr (std::is_same_v<From, To>) {
          reinterpret_cast<To*>(task.to)[index] = reinterpret_cast<const To*>(task.from)[index];
        } else {
          store<To>(task.to + index * sizeof(To), load<From>(task.from + index * sizeof(From)));
        }
      });
    });
  });
}

// Sums in the same order as the CPU's resampler and rounds to the source's type as that does, so
// that both give the same bits.
HEADRACE_KERNEL double resample_element(const RenderTask& task, int x, int y, int channel) {
  const Run columns = at(task, task.columns)[x];
  const Run rows = at(task, task.rows)[y];
  double sum = 0;
  for (int row = 0; row < rows.count; ++row) {
    double row_sum = 0;
    for (int column = 0; column < columns.count; ++column) {
      const std::byte* place = at(task.source, columns.first + column, rows.first + row, channel);
      row_sum += at(task, task.column_weights)[std::int64_t{column} * task.inner_width + x] *
                 load_number(task.source.dtype, place);
    }
    sum += at(task, task.row_weights)[std::int64_t{row} * task.inner_height + y] * row_sum;
  }
  return visit_dtype(task.source.dtype, [&](auto zero) {
    using T = decltype(zero);
    if constexpr (std::is_same_v<T, Half>) {
      return static_cast<double>(from_float16(to_float16(sum)));
    } else {
      return static_cast<double>(saturate_cast<T>(sum));
    }
  });
}

// One thread makes one pixel.
HEADRACE_KERNEL void render(const RenderTask& task, std::int64_t block, int thread) {
  const int pixel = static_cast<int>(block * kBlockThreads + thread);
  if (pixel >= task.width * task.height) return;
  const int x = pixel % task.width - task.inner_x;
  const int y = pixel / task.width - task.inner_y;
  const bool inside = within(x, 0, task.inner_width) && within(y, 0, task.inner_height);
  for (int channel = 0; channel < task.channels; ++channel) {
    const ChannelInfo info = at(task, task.channel_info)[channel];
    std::byte* target = at(task.target, x + task.inner_x, y + task.inner_y, channel);
    if (!inside || channel >= task.inner_channels) {
      store_number(task.target.dtype, target, info.fill);
    } else if (!task.resamples && !task.normalizes) {
      // A plain copy must not pass through a double, which cannot hold every 64-bit integer.
      visit_dtype(task.source.dtype, [&](auto zero) {
        using T = decltype(zero);
        *reinterpret_cast<T*>(target) = *reinterpret_cast<const T*>(at(task.source, x, y, channel));
      });
    } else {
      const double value = task.resamples
                               ? resample_element(task, x, y, channel)
                               : load_number(task.source.dtype, at(task.source, x, y, channel));
      store_number(
          task.target.dtype, target,
          task.normalizes ? normalize(static_cast<float>(value), info, task.shift) : value);
    }
  }
}

HEADRACE_KERNEL int to_level(int sum) {
  const int level = (sum + (1 << (kWeightBits - 1))) >> kWeightBits;
  return level < 0 ? 0 : (level > 255 ? 255 : level);
}

// Computes up to three channels of one column of a strip. Each source row is filtered horizontally
// once, and then added to all the strip's rows, so the two passes need neither shared memory nor a
// barrier. With `Rgb` the source is packed RGB, and the offsets of channels and taps become
// constants.
template <bool Rgb>
HEADRACE_KERNEL void sum_strip(const RenderTask& task, int inner_x, int strip, int first_channel,
                               int (&sums)[kStripRows][3]) {
  const Run taps = at(task, task.columns)[inner_x];
  const Run rows = at(task, task.strips)[strip];
  const std::int64_t pixel_bytes = Rgb ? 3 : task.source.pixel_bytes;
  // A channel that does not exist repeats the first, and is never stored.
  const std::int64_t second =
      Rgb ? 1 : (first_channel + 1 < task.inner_channels ? task.source.channel_bytes : 0);
  const std::int64_t third =
      Rgb ? 2 : (first_channel + 2 < task.inner_channels ? 2 * task.source.channel_bytes : 0);
  const auto* column =
      reinterpret_cast<const std::uint8_t*>(at(task.source, taps.first, 0, first_channel));
  const std::int32_t* weights = at(task, task.fixed_column_weights) + inner_x;
  const int weight_stride = task.inner_width;
  for (int entry = rows.first; entry < rows.first + rows.count; ++entry) {
    const std::uint8_t* row = column + at(task, task.strip_rows)[entry] * task.source.row_bytes;
    int across[3] = {0, 0, 0};
    for (int tap = 0; tap < taps.count; ++tap) {
      const int weight = weights[std::int64_t{tap} * weight_stride];
      const std::uint8_t* pixel = row + tap * pixel_bytes;
      across[0] += weight * pixel[0];
      across[1] += weight * pixel[second];
      across[2] += weight * pixel[third];
    }
    const StripWeights down = at(task, task.strip_weights)[entry];
    HEADRACE_UNROLL
    for (int channel = 0; channel < 3; ++channel) {
      const int level = to_level(across[channel]);
      HEADRACE_UNROLL
      for (int y = 0; y < kStripRows; ++y) sums[y][channel] += down.of_row[y] * level;
    }
  }
}

template <typename Out>
HEADRACE_KERNEL void store_strip(const RenderTask& task, int x, int strip, int first_channel,
                                 const int (&sums)[kStripRows][3]) {
  using Stored = std::conditional_t<std::is_same_v<Out, Half>, Float16, Out>;
  // These are copied before the stores. The compiler must assume that a store could change the
  // task, and would otherwise load them again after each.
  const Pixels target = task.target;
  const int top = strip * kStripRows;
  const int rows = task.height - top;
  const int inner_top = task.inner_y - top;
  const int inner_rows = within(x, task.inner_x, task.inner_width) ? task.inner_height : 0;
  const int channels = task.channels - first_channel;
  const int inner_channels = task.inner_channels - first_channel;
  const float shift = task.shift;
  const ChannelInfo* infos = at(task, task.channel_info) + first_channel;
  HEADRACE_UNROLL
  for (int channel = 0; channel < 3; ++channel) {
    if (channel >= channels) break;
    const ChannelInfo info = infos[channel];
    Stored fill;
    store<Out>(reinterpret_cast<std::byte*>(&fill), info.fill);
    std::byte* place = at(target, x, top, first_channel + channel);
    HEADRACE_UNROLL
    for (int y = 0; y < kStripRows; ++y) {
      if (y >= rows) break;
      Stored value;
      store<Out>(reinterpret_cast<std::byte*>(&value),
                 normalize(static_cast<float>(to_level(sums[y][channel])), info, shift));
      *reinterpret_cast<Stored*>(place + y * target.row_bytes) =
          channel < inner_channels && within(y, inner_top, inner_rows) ? value : fill;
    }
  }
}

// The fused kernel. It gives the same bits as the CPU's.
template <typename Out>
HEADRACE_KERNEL void resample(const RenderTask& task, std::int64_t block, int thread) {
  const int index = static_cast<int>(block * kBlockThreads + thread);
  const int x = index % task.width;
  const int strip = index / task.width;
  if (strip * kStripRows >= task.height) return;
  const bool rgb =
      task.inner_channels == 3 && task.source.pixel_bytes == 3 && task.source.channel_bytes == 1;
  HEADRACE_NO_UNROLL
  for (int channel = 0; channel < task.channels; channel += 3) {
    int sums[kStripRows][3] = {};
    if (within(x, task.inner_x, task.inner_width) && channel < task.inner_channels) {
      if (rgb) {
        sum_strip<true>(task, x - task.inner_x, strip, channel, sums);
      } else {
        sum_strip<false>(task, x - task.inner_x, strip, channel, sums);
      }
    }
    store_strip<Out>(task, x, strip, channel, sums);
  }
}

}  // namespace kernels

template <Kernel Which>
HEADRACE_KERNEL void run_thread(const Launch& launch, std::int64_t block, int thread) {
  using Task = std::conditional_t<Which == Kernel::convert, ConvertTask, RenderTask>;
  const Task& task = static_cast<const Task*>(launch.tasks)[launch.task_of_block[block]];
  block -= task.first_block;
  if constexpr (Which == Kernel::convert) kernels::convert(task, block, thread);
  if constexpr (Which == Kernel::render) kernels::render(task, block, thread);
  if constexpr (Which == Kernel::resample_to_uint8)
    kernels::resample<std::uint8_t>(task, block, thread);
  if constexpr (Which == Kernel::resample_to_int8)
    kernels::resample<std::int8_t>(task, block, thread);
  if constexpr (Which == Kernel::resample_to_float16) kernels::resample<Half>(task, block, thread);
  if constexpr (Which == Kernel::resample_to_float32) kernels::resample<float>(task, block, thread);
}

// Turns `kernel` into a compile-time constant, and calls `visitor` with that
// std::integral_constant. It must lie between `First` and `Last`, which by default are the kernels
// in this file.
template <Kernel First = Kernel::convert, Kernel Last = Kernel::resample_to_float32,
          typename Visitor>
void visit_kernel(Kernel kernel, const Visitor& visitor) {
  if constexpr (First != Last) {
    constexpr auto kNext = static_cast<Kernel>(static_cast<int>(First) + 1);
    if (kernel != First) return visit_kernel<kNext, Last>(kernel, visitor);
  }
  visitor(std::integral_constant<Kernel, First>());
}

}  // namespace headrace::gpu
// NOLINTEND(modernize-avoid-c-arrays)

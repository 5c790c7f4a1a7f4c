#pragma once

#include <cstddef>
#include <cstdint>

#include "core/dtype.h"
#include "kernels/expression/instruction.h"

// What the host tells the kernels. One launch serves a whole batch of differently sized samples:
// each sample is a task, and owns a run of the launch's blocks. gpu/launch/launch_batch.cc has an
// example.
namespace headrace::gpu {

inline constexpr int kBlockThreads = 128;
// A thread of the resampling kernel makes one column of a strip of this many rows.
inline constexpr int kStripRows = 8;
// A thread of the converting or the evaluating kernel handles this many elements.
inline constexpr int kConvertElements = 16;

enum class Kernel : std::uint8_t {
  convert,  // Takes ConvertTask. The next five take RenderTask.
  render,   // Any types, with or without resampling.
  // The fused kernel: resamples uint8 in fixed point, and writes the named type.
  resample_to_uint8,
  resample_to_int8,
  resample_to_float16,
  resample_to_float32,
  // These two are defined in expression_kernel.h and sweep_kernel.h.
  evaluate,  // ExpressionTask.
  sweep,     // SweepTask.
  // The stages of jpeg_kernels.h, which take JpegShare.
  jpeg_tables,
  jpeg_guess,
  jpeg_join,
  jpeg_marks,
  jpeg_huffman,
  jpeg_idct,
  jpeg_colour,
};

// All pointers here and in the tasks point to device memory.
struct Launch {
  Kernel kernel = Kernel::convert;
  const void* tasks = nullptr;
  const std::int32_t* task_of_block = nullptr;
  std::int64_t block_count = 0;
  int round = 0;  // Of a kernel that is launched several times on the same tasks.
};

struct ConvertTask {
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  std::int64_t elements = 0;
  std::int64_t first_block = 0;
  DType from_dtype = DType::uint8;
  DType to_dtype = DType::uint8;
};

struct ExpressionTask {
  const Instruction* instructions = nullptr;
  const StridedView* inputs = nullptr;
  std::byte* output = nullptr;
  std::int64_t* failed = nullptr;  // Set if a divisor is zero.
  std::int64_t elements = 0;
  std::int64_t first_block = 0;
  std::int64_t instruction_count = 0;
};

struct Pixels {
  std::byte* origin = nullptr;
  std::int64_t row_bytes = 0;
  std::int64_t pixel_bytes = 0;
  std::int64_t channel_bytes = 0;
  DType dtype = DType::uint8;
};

struct ChannelInfo {
  float mean = 0;
  float factor = 1;
  double fill = 0;
};

struct alignas(8) Run {
  std::int32_t first = 0;
  std::int32_t count = 0;
};

// The weight of one source row in each output row of a strip.
struct alignas(16) StripWeights {
  std::int32_t of_row[kStripRows];  // NOLINT(modernize-avoid-c-arrays): device code indexes it.
};

// Where an array starts in a task's table.
template <typename T>
struct InTable {
  std::int64_t offset = 0;
};

struct RenderTask {
  Pixels source{};
  Pixels target{};
  // The target's extent, and the part of it that is not padding.
  std::int32_t width = 0;
  std::int32_t height = 0;
  std::int32_t channels = 0;
  std::int32_t inner_x = 0;
  std::int32_t inner_y = 0;
  std::int32_t inner_width = 0;
  std::int32_t inner_height = 0;
  std::int32_t inner_channels = 0;
  std::int64_t first_block = 0;
  float shift = 0;
  bool normalizes = false;
  bool resamples = false;

  const std::byte* table = nullptr;
  InTable<ChannelInfo> channel_info{};
  // The run of source pixels that each inner column reads. The arrays of weights below hold the
  // first tap of every column, then the second, and so on, so that neighbouring threads load
  // neighbouring values.
  InTable<Run> columns{};

  // Only for Kernel::render, which describes rows in the same way as columns.
  InTable<double> column_weights{};
  InTable<Run> rows{};
  InTable<double> row_weights{};

  // Only for the fused kernel. Each of `strips` is a run of entries in `strip_rows` and
  // `strip_weights`, which list the source rows that the strip reads and their weights.
  InTable<std::int32_t> fixed_column_weights{};
  InTable<Run> strips{};
  InTable<std::int32_t> strip_rows{};
  InTable<StripWeights> strip_weights{};
};

}  // namespace headrace::gpu

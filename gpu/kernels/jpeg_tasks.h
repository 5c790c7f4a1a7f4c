#pragma once

#include <array>
#include <cstdint>

#include "kernels/jpeg/frame.h"

// What the host tells the JPEG kernels. jpeg_kernels.h says how they work together.
namespace headrace::gpu {

inline constexpr int kLookupBits = 10;
inline constexpr std::uint32_t kChunkBits = 2048;
// A thread of the colour kernel makes one column of this many rows.
inline constexpr int kColourRows = 8;

// A decoder's state between two symbols.
struct alignas(8) ScanPlace {
  constexpr bool operator==(const ScanPlace&) const = default;

  std::uint32_t bit = 0;
  std::uint16_t block = 0;    // In the MCU.
  std::uint16_t covered = 0;  // Of the block's coefficients.
};

// The MCUs from one restart to the next, or all of them.
struct ScanInterval {
  std::uint32_t bit = 0;
  std::uint32_t end_bit = 0;
  std::int32_t first_chunk = 0;  // Each kChunkBits of it are a chunk.
  std::int32_t chunk_count = 0;
  std::int32_t first_mcu = 0;
  std::int32_t mcu_count = 0;
};

// What the symbols that start in a chunk add up to, if the first is at `entry`. Once the chunks are
// joined, `blocks` and `dc` are instead the sums over the interval's earlier chunks.
struct ChunkSummary {
  ScanPlace entry{};
  ScanPlace exit{};
  std::int32_t blocks = 0;  // That end in it.
  jpeg::Predictors dc{};
};

// A mark of the crop index, counted in unstuffed bits.
struct FoundMark {
  std::uint32_t bit = 0;
  jpeg::Predictors dc{};
};

// Each is 0 or 1. They are apart since the kernels that set the second read the first.
struct JpegVerdict {
  std::int32_t is_damaged = 0;  // So it has no marks.
  std::int32_t has_failed = 0;  // Its marks do not fit it, or a block is out of range.
};

struct alignas(16) CoefficientBlock {
  std::array<std::int16_t, jpeg::kBlockSize> slots{};
};

// One image. All pointers point to device memory.
struct JpegTask {
  jpeg::Frame frame{};
  jpeg::Window window{};
  // A copy, since device code cannot index a constant of the host.
  std::array<std::uint8_t, jpeg::kSlotByCovered.size()> slot_by_covered = jpeg::kSlotByCovered;

  const std::uint32_t* words = nullptr;  // The unstuffed bytes, with kSlackBytes after them.
  jpeg::Symbol* lookups = nullptr;       // For each pair of codes, DC and then AC.
  JpegVerdict* verdict = nullptr;

  // These are used only if the marks are not known. Then `words` is the whole scan.
  std::int32_t interval_count = 0;
  std::int32_t chunk_count = 0;
  const ScanInterval* intervals = nullptr;
  const std::int32_t* interval_of_chunk = nullptr;
  ChunkSummary* summaries = nullptr;
  ScanPlace* exits = nullptr;  // Two for each chunk, which the rounds write in turn.
  FoundMark* marks = nullptr;
  std::int32_t mcu_columns = 0;
  std::int32_t mark_spacing = 0;
  std::int32_t mark_columns = 0;
  std::int32_t first_restart_mark = 0;
  // For each run, the mark that gives its `bit` and `dc`, or -1 if it has them itself.
  const std::int32_t* mark_of_run = nullptr;

  std::int32_t run_count = 0;
  const jpeg::Run* runs = nullptr;
  CoefficientBlock* blocks = nullptr;
  std::array<std::uint8_t*, 3> planes{};  // The samples of each component's blocks in the window.
  std::uint8_t* pixels = nullptr;         // Packed RGB.
};

// An image's share of one launch.
struct JpegShare {
  const JpegTask* task = nullptr;
  std::int64_t first_block = 0;
};

}  // namespace headrace::gpu

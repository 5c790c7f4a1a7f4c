#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kernels/image/fixed_point.h"

// The inner loops of the image renderer, compiled for each instruction set and chosen at run time.
// All give the same bits. They work on "wide" pixels: four bytes, whatever the channel count.
namespace headrace::simd {

// Wide rows are 64-byte aligned and padded to a multiple of this many pixels.
inline constexpr std::int64_t kGroup = 16;

struct RowFilter {
  int channels = 0;            // 1 to 4.
  int pixel_bytes = 0;         // In the source. It is at least `channels`, and at most 4.
  std::int64_t row_bytes = 0;  // In the source, for prefetching.
  std::int64_t tap_count = 0;
  // For each output pixel, the byte in a source row at which its first tap lies.
  std::vector<std::int32_t> offsets{};
  // Ordered by group of kGroup output pixels, then by tap, and then by pixel, so that one vector
  // load gives the same tap of neighbouring pixels.
  std::vector<std::int32_t> weights{};

  // How far past a source row the kernel may read. Those bytes get weight 0.
  std::int64_t overread_bytes() const { return tap_count * pixel_bytes + 16; }
};

// Resamples one source row horizontally, into a wide row.
void filter_row(const RowFilter& filter, const std::uint8_t* source, std::uint8_t* wide);

struct WeightedRow {
  const std::uint8_t* wide = nullptr;
  std::int32_t weight = 0;
};

// The weighted sum of wide rows of `width` pixels.
void blend_rows(std::span<const WeightedRow> rows, std::int64_t width, int channels,
                std::uint8_t* wide);

// These convert between wide pixels and pixels of three packed bytes. Neither side needs alignment
// or padding.
void pack_rgb(const std::uint8_t* wide, std::int64_t width, std::uint8_t* rgb);
void widen_rgb(const std::uint8_t* rgb, std::int64_t width, bool mirrors, std::uint8_t* wide);

struct ChannelScale {
  int channel = 0;
  float mean = 0;
  float factor = 1;
  float shift = 0;
};

// Writes one channel of a wide row as normalized floats. Neither side needs alignment or padding.
void normalize_channel(const std::uint8_t* wide, const ChannelScale& scale,
                       std::span<float> output);
// `normalize_channel` may use streaming stores, which are not ordered with other writes. Call this
// before another thread or a GPU reads its output.
void finish_normalizing();

// The instruction sets that this build and processor share, best first.
std::vector<std::string> available_targets();
std::string active_target();
// Chooses the instruction set for the whole process, so call it only while no pipeline runs. Throws
// Error if that set is not available.
void use_target(const std::string& name);

}  // namespace headrace::simd

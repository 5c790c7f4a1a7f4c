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
  int pixel_bytes = 0;         // In the source; from `channels` to 4.
  std::int64_t row_bytes = 0;  // In the source, for prefetching.
  std::int64_t tap_count = 0;
  std::vector<std::int32_t> offsets{};  // Per output pixel: its first tap's byte in the source row.
  std::vector<std::int32_t> weights{};  // By group, then tap, then pixel of the group.

  // How far past a source row the kernel may read. Those bytes get weight 0.
  std::int64_t overread_bytes() const { return tap_count * pixel_bytes + 16; }
};

void filter_row(const RowFilter& filter, const std::uint8_t* source, std::uint8_t* wide);

// The weighted sum of consecutive wide rows of `width` pixels.
void blend_rows(const std::uint8_t* rows, std::int64_t width, std::span<const std::int32_t> weights,
                int channels, std::uint8_t* wide);

// Between wide pixels and three packed bytes. Neither side needs alignment or padding.
void pack_rgb(const std::uint8_t* wide, std::int64_t width, std::uint8_t* rgb);
void widen_rgb(const std::uint8_t* rgb, std::int64_t width, bool mirrors, std::uint8_t* wide);

struct ChannelScale {
  int channel = 0;
  float mean = 0;
  float factor = 1;
  float shift = 0;
};

// One channel of a wide row as normalized floats. Neither side needs alignment or padding.
void normalize_channel(const std::uint8_t* wide, const ChannelScale& scale,
                       std::span<float> output);
// Those floats may bypass the cache. Call this before another thread or a GPU reads them.
void finish_normalizing();

// The instruction sets that this build and processor share, best first.
std::vector<std::string> available_targets();
std::string active_target();
// For the whole process; call it while no pipeline runs. Throws Error if it is not available.
void use_target(const std::string& name);

}  // namespace headrace::simd

#pragma once

#include <cstdint>
#include <span>

#include "kernels/jpeg/samples.h"

// The functions of samples.h for whole rows, compiled for each instruction set and chosen at run
// time. All give the same bits.
namespace headrace::jpeg::simd {

// The functions work on whole vectors. They may read and write this many samples or pixels past the
// end of a row, and read one before its start.
inline constexpr int kOverrun = 64;
inline constexpr int kBlocksTogether = 4;

// Turns a row of blocks into 8 rows of samples. Block n is at `blocks + offsets[n]`, and the count
// is a multiple of kBlocksTogether. Returns false if a block is out of range.
bool idct_row(const std::int16_t* blocks, std::span<const std::int32_t> offsets,
              const Quantizer& quantizer, std::uint8_t* samples, std::int64_t row_bytes);

// Makes the pixel row `y` of a component that blends, from `count` samples of its near and far
// rows.
void blend_row(const ComponentGrid& grid, int y, const std::uint8_t* near, const std::uint8_t* far,
               std::int64_t count, std::uint8_t* pixels);

// These write four bytes a pixel, of which the last is unspecified.
void to_rgb_row(const std::uint8_t* y, const std::uint8_t* cb, const std::uint8_t* cr,
                std::int64_t count, std::uint8_t* wide);
void grey_to_rgb_row(const std::uint8_t* y, std::int64_t count, std::uint8_t* wide);

}  // namespace headrace::jpeg::simd

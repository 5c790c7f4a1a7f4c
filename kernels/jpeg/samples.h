#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/jpeg/huffman.h"

// The arithmetic from coefficients to RGB, one value at a time. Each function gives the bits of
// libjpeg-turbo's defaults. A GPU runs these, and simd_samples.h has their vector forms.
namespace headrace::jpeg {

// By slot, like the coefficients.
struct alignas(16) Quantizer {
  std::array<std::int16_t, kBlockSize> factors{};
  // The largest coefficient whose product with its factor fits 16 bits.
  std::array<std::uint16_t, kBlockSize> limits{};
};

// The weight of a frequency in each of the first four of 8 samples, with 13 fractional bits. The
// other four mirror them, with the odd frequencies negated. libjpeg's butterflies round nothing
// within a pass, so these are just their constants multiplied out.
constexpr std::int16_t idct_weight(int sample, int frequency) {
  constexpr std::array<std::array<std::int16_t, 8>, 4> kWeights = {{
      {8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260},
      {8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436},
      {8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633},
      {8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363},
  }};
  return kWeights[sample][frequency];
}
// The bits that are rounded off after the pass down the columns, and after that along the rows.
inline constexpr int kColumnShift = 11;
inline constexpr int kRowShift = 18;
// Before it is clamped and 128 is added, a sample must lie within this distance of 0. No encoder
// makes others. For those, libjpeg-turbo's C and SIMD code overflow in different ways, so they are
// left to it. If all 64 samples are in range, then so are the values between the passes, since the
// transform keeps lengths.
inline constexpr int kSampleReach = 512;

// One pass over 8 values of 16 bits. The weights sum to less than 2^16, so nothing overflows.
template <int Shift>
constexpr std::array<int, 8> idct_pass(const std::array<int, 8>& in) {
  std::array<int, 8> out{};
  for (int sample = 0; sample < 4; ++sample) {
    int even = 1 << (Shift - 1);
    int odd = 0;
    for (int frequency = 0; frequency < 8; frequency += 2) {
      even += in[frequency] * idct_weight(sample, frequency);
      odd += in[frequency + 1] * idct_weight(sample, frequency + 1);
    }
    out[sample] = (even + odd) >> Shift;
    out[7 - sample] = (even - odd) >> Shift;
  }
  return out;
}

constexpr int clamp_to(int value, int least, int most) {
  return value < least ? least : (value > most ? most : value);
}

// Turns a block into samples, and calls `store_row(y, bytes)` with each row of them, the leftmost
// in the lowest byte. Returns false if the block is out of range.
template <typename StoreRow>
constexpr bool idct(const std::int16_t* block, const Quantizer& quantizer,
                    const StoreRow& store_row) {
  std::array<std::array<int, 8>, 8> rows{};
  unsigned excess = 0;
  for (int x = 0; x < 8; ++x) {
    std::array<int, 8> column{};
    for (int y = 0; y < 8; ++y) {
      const int slot = slot_of(8 * y + x);
      const int product = block[slot] * static_cast<std::uint16_t>(quantizer.factors[slot]);
      column[y] = static_cast<std::int16_t>(product);
      excess |= product ^ column[y];
    }
    column = idct_pass<kColumnShift>(column);
    for (int y = 0; y < 8; ++y) rows[y][x] = clamp_to(column[y], INT16_MIN, INT16_MAX);
  }
  for (int y = 0; y < 8; ++y) {
    const std::array<int, 8> row = idct_pass<kRowShift>(rows[y]);
    std::uint64_t bytes = 0;
    for (int x = 0; x < 8; ++x) {
      excess |= static_cast<unsigned>(row[x] + kSampleReach) / (2 * kSampleReach);
      bytes |= static_cast<std::uint64_t>(clamp_to(row[x] + 128, 0, 255)) << (8 * x);
    }
    store_row(y, bytes);
  }
  return excess == 0;
}

// How a component's samples lie along one axis of the image. A pixel takes its near sample. If the
// axis blends, it takes 3/4 of that and 1/4 of the far one, which is the neighbour on its side.
struct SampleAxis {
  constexpr int near(int pixel) const { return step <= 2 ? pixel >> (step - 1) : pixel / step; }
  constexpr int far(int pixel) const {
    return blends ? clamp_to(pixel / 2 + (pixel % 2 == 0 ? -1 : 1), 0, count - 1) : near(pixel);
  }

  int blocks = 1;  // In an MCU.
  int step = 1;    // Pixels per sample.
  int count = 0;   // Samples in the whole image.
  bool blends = false;
};

struct ComponentGrid {
  // What is added before a blend of 16 parts is divided. It alternates, so that rounding does not
  // brighten the image.
  constexpr int bias(int pixel_x, int pixel_y) const {
    if (x.blends && y.blends) return 8 - pixel_x % 2;
    return 4 + 4 * ((x.blends ? pixel_x : pixel_y) % 2);
  }

  SampleAxis x{};
  SampleAxis y{};
  int first_block = 0;  // In an MCU.
};

constexpr int blend(int near, int far) { return 3 * near + far; }

// With 16 fractional bits.
inline constexpr int kRedPerCr = 91881;
inline constexpr int kGreenPerCb = -22554;
inline constexpr int kGreenPerCr = -46802;
inline constexpr int kBluePerCb = 116130;

constexpr std::array<std::uint8_t, 3> to_rgb(int y, int cb, int cr) {
  const auto level = [y](int chroma) {
    return static_cast<std::uint8_t>(clamp_to(y + ((chroma + (1 << 15)) >> 16), 0, 255));
  };
  cb -= 128;
  cr -= 128;
  return {level(kRedPerCr * cr), level(kGreenPerCb * cb + kGreenPerCr * cr),
          level(kBluePerCb * cb)};
}

}  // namespace headrace::jpeg

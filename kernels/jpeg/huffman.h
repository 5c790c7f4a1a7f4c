#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

// The Huffman codes of a sequential JPEG scan, for the CPU and the GPU. Each coefficient is stored
// as a code, which says how many zeros precede it and how many bits it has, and then those bits. A
// negative number starts with a 0 bit. So a table that is indexed by the code and the next bit can
// say all that is needed, and the number then takes one shift and one addition.
//
// For example, let the code 100 stand for no zeros and a number of 3 bits. Then `bits` is 6 and
// `covers` is 1. The bits 100 101 are 37, and their `offset` of -32 gives the coefficient 5. The
// bits 100 010 are 34, and their `offset` of -39 gives -5.
namespace headrace::jpeg {

inline constexpr int kBlockSize = 64;
inline constexpr int kMostBlocksInMcu = 10;
// The most bits that 8-bit JPEG allows in a DC difference and in an AC coefficient.
inline constexpr int kLargestDcSize = 11;
inline constexpr int kLargestAcSize = 10;
// The DC values of 8-bit samples lie within this distance of 0. A file with others gets no index,
// since a cutout must be able to code the difference of any two.
inline constexpr int kDcReach = 1 << (kLargestDcSize - 1);
// The spare room that a buffer of a scan's bytes needs at its end. It is more than the longest MCU,
// so a decoder has to check for the end only between MCUs.
inline constexpr std::int64_t kSlackBytes = 4096;

// For each coefficient in the order of the file, its place in a block that lies row by row.
inline constexpr std::array<std::uint8_t, kBlockSize> kZigzag = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

// Where the decoders keep the coefficient that has `place` in a block that lies row by row. A row's
// columns are in the order 0, 2, 1, 3, 4, 6, 5, 7, since the inverse DCT multiplies them in such
// pairs.
constexpr int slot_of(int place) { return (place & ~3) | (place & 1) << 1 | (place & 2) >> 1; }

// The slot of a symbol's number, by how many of the block's coefficients are covered with it. All
// that runs past the end goes to the last slot, as in libjpeg. That includes the 0 of an end of
// block, which thus needs no branch of its own.
inline constexpr auto kSlotByCovered = [] {
  std::array<std::uint8_t, std::size_t{2} * kBlockSize> slots{};
  std::ranges::fill(slots, kBlockSize - 1);
  std::ranges::transform(kZigzag, slots.begin() + 1, slot_of);
  return slots;
}();

using Predictors = std::array<std::int16_t, 3>;  // Each component's last DC value.

// A code and the bits of the number after it.
struct alignas(4) Symbol {
  std::uint8_t bits = 0;  // 0 if there is no such symbol.
  // How many coefficients it stands for, zeros included. The end of a block covers 64.
  std::uint8_t covers = 0;
  std::uint16_t offset = 0;  // Added to all its bits, this removes the code and applies the sign.

  // `next` has the symbol in its highest bits.
  constexpr std::int16_t number(std::uint64_t next) const {
    return static_cast<std::int16_t>((next >> (-bits & 63)) + offset);
  }
};

// One Huffman table. Its codes are consecutive numbers, in order of length.
struct Code {
  static constexpr int kLongest = 16;

  constexpr unsigned count(int length) const {
    return first_place[length + 1] - first_place[length];
  }

  constexpr Symbol symbol(unsigned code, int length, bool is_negative) const {
    const unsigned place = first_place[length] + code - first_code[length];
    const int size = symbols[place] & 15;
    const int zeros = symbols[place] >> 4;
    if (size > (is_dc ? kLargestDcSize : kLargestAcSize) || place >= readable_count) return {};
    const bool ends_block = !is_dc && size == 0 && zeros != 15;
    return {static_cast<std::uint8_t>(length + size),
            static_cast<std::uint8_t>(ends_block ? kBlockSize : zeros + 1),
            static_cast<std::uint16_t>(-(code << size) - (is_negative ? (1U << size) - 1 : 0))};
  }

  // The length of the code in the highest bits of `next`, or more than kLongest if there is none.
  constexpr int length_of(std::uint64_t next) const {
    const auto top = static_cast<std::uint16_t>(next >> (64 - kLongest));
    std::uint16_t length = 1;
    for (const std::uint16_t end : ends) length += top >= end ? 1 : 0;
    return length;
  }

  // Searches for the symbol in the highest bits of `next`. Decoders look the short ones up instead.
  constexpr Symbol read(std::uint64_t next) const {
    const int length = length_of(next);
    if (length > kLongest) return {};
    return symbol(next >> (64 - length), length, (next >> (63 - length)) % 2 == 0);
  }

  // For the lengths from 1 on: the first 16 bits that no code of that length or less starts.
  std::array<std::uint16_t, kLongest> ends{};
  // For each length of code: the first such code, and the place of its symbol.
  std::array<std::uint16_t, kLongest + 2> first_code{};
  std::array<std::uint16_t, kLongest + 2> first_place{};
  std::array<std::uint8_t, 256> symbols{};
  // Symbols from this place on are not the file's own. They may be written but not read.
  std::uint16_t readable_count = 0;
  bool is_dc = false;
};

// The codes for the blocks of an MCU (minimum coded unit), which holds all components of one patch
// of the image.
struct McuCodes {
  struct Pair {
    Code dc;
    Code ac;
  };

  constexpr const Code& code(int block, bool is_dc) const {
    return is_dc ? pairs[pair_of_block[block]].dc : pairs[pair_of_block[block]].ac;
  }

  int block_count = 0;
  int pair_count = 0;  // Components with the same tables share a pair.
  std::array<std::uint8_t, kMostBlocksInMcu> component_of_block{};
  std::array<std::uint8_t, kMostBlocksInMcu> pair_of_block{};
  std::array<Pair, 3> pairs{};
};

// Whole MCUs with no restart among them, which can be decoded without reading anything else.
struct Run {
  std::uint32_t bit = 0;          // In unstuffed bytes.
  std::uint32_t end_bit = 0;      // No symbol of the run lies past this.
  std::uint32_t first_block = 0;  // In the output.
  std::uint32_t block_count = 0;
  Predictors dc{};
};

}  // namespace headrace::jpeg

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/image/image_view.h"

struct jpeg_decompress_struct;  // NOLINT(readability-identifier-naming)

namespace headrace::jpeg {

// The most bits that 8-bit JPEG allows in a DC difference and in an AC coefficient.
inline constexpr int kLargestDcSize = 11;
inline constexpr int kLargestAcSize = 10;

// For each coefficient in the order of the file, its place in a block that lies row by row.
inline constexpr std::array<std::uint8_t, 64> kZigzag = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};

// A Huffman table, in the form that a DHT segment has.
struct HuffmanTable {
  std::array<std::uint8_t, 16> counts{};  // How many codes have each length, from 1 to 16 bits.
  std::vector<std::uint8_t> symbols{};
  // How many of the symbols come from the file. The rest were added for writing cutouts, and count
  // as damage if they are read.
  std::size_t own_count = 0;
};

struct Component {
  int columns = 1;  // With `rows`, the component's blocks in one MCU.
  int rows = 1;
  std::size_t dc = 0;  // These three are indices into the layout's tables.
  std::size_t ac = 0;
  std::size_t quantizer = 0;
};

// The structure of a grey or YCbCr file that has one sequential, Huffman-coded scan. The scan is a
// grid of MCUs (minimum coded units), each of which holds the blocks of all components for one
// patch of the image.
struct Layout {
  // Describes the file whose header libjpeg has just read. Returns nothing for any other kind of
  // JPEG. The result points into the file.
  static std::optional<Layout> of(const jpeg_decompress_struct& header);

  // Writes all that comes before the scan's data, for a file with the same tables, the given size
  // and no restarts.
  std::vector<std::uint8_t> write_header(std::int64_t new_width, std::int64_t new_height) const;

  std::int64_t mcu_columns() const { return (width + mcu_width - 1) / mcu_width; }
  std::int64_t mcu_rows() const { return (height + mcu_height - 1) / mcu_height; }

  std::int64_t width = 0;
  std::int64_t height = 0;
  std::int64_t mcu_width = 8;
  std::int64_t mcu_height = 8;
  std::int64_t restart_interval = 0;  // In MCUs, or 0.
  std::vector<Component> components{};
  // A cutout may need a DC difference of a size that the file has no code for. So the missing sizes
  // are added to these tables, in a way that changes no other code.
  std::vector<HuffmanTable> dc_tables{};
  std::vector<HuffmanTable> ac_tables{};
  std::vector<std::array<std::uint16_t, 64>> quantizers{};  // Row by row.
  std::span<const std::uint8_t> scan{};  // From the scan's data to the file's end.
};

}  // namespace headrace::jpeg

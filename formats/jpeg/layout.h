#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/jpeg/frame.h"

struct jpeg_decompress_struct;  // NOLINT(readability-identifier-naming)

namespace headrace::jpeg {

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

  Frame frame() const;

  std::int64_t blocks_in_mcu() const;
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

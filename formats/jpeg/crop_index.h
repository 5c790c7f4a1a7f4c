#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "formats/image/image_decoder.h"
#include "formats/jpeg/layout.h"

// Huffman codes can be read only in order, so decoding a region reads all that comes before it. An
// index of places in the scan lets a region's bits be copied out into a small JPEG of their own.
namespace headrace::jpeg {

// The state after the MCUs before some MCU, and before any restart. Stored as it is in memory.
struct [[gnu::packed]] Mark {
  std::uint32_t bit = 0;  // In the stuffed scan.
  std::int16_t y = 0;
  std::int16_t cb = 0;
  std::int16_t cr = 0;
};

// The marks of the grid row by row, one for the end of the scan, and one for each restart. Empty if
// the scan is damaged or unusual. A change to it, or to Grid, needs a new stored version.
using CropIndex = std::vector<Mark>;

// Where the marks of a file lie.
class Grid {
 public:
  explicit Grid(const Layout& layout);

  std::int64_t spacing() const { return spacing_; }  // In MCUs.
  std::int64_t columns() const { return columns_; }
  std::int64_t mark_count() const { return restart_place(restarts_ + 1); }
  // A column past the last is the next row's first.
  std::int64_t place(std::int64_t row, std::int64_t column) const {
    return row * columns_ + column;
  }
  // Restarts count from 1.
  std::int64_t restart_place(std::int64_t restart) const { return rows_ * columns_ + restart; }

 private:
  std::int64_t spacing_;
  std::int64_t columns_;
  std::int64_t rows_;
  std::int64_t restarts_;
};

// Reads the whole scan.
CropIndex build_index(const Layout& layout, BufferPool& pool);

// The smallest region that can be cut out and holds `wanted`.
Region cuttable_region(const Layout& layout, Region wanted);

// A JPEG file with the coefficients of a cuttable region. Nothing if the index does not fit the
// layout.
std::optional<JpegCutout> splice(const Layout& layout, const CropIndex& index, Region region,
                                 BufferPool& pool);

}  // namespace headrace::jpeg

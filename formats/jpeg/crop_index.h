#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "formats/image/image_decoder.h"
#include "formats/jpeg/layout.h"

// Huffman codes can be read only in order, so decoding a region means reading all that comes before
// it. A crop index holds marks, which are places in the scan from which reading can start. With
// them, a region's bits can be copied into a cutout: a small JPEG of their own. splice.cc has an
// example.
namespace headrace::jpeg {

// All that is needed to start reading at some MCU: its first bit, and the DC value of each
// component's previous block. If a restart marker precedes the MCU, this is the state before that
// marker. Marks are stored on disk with this layout.
struct [[gnu::packed]] Mark {
  std::uint32_t bit = 0;  // Counted from the start of the scan, stuffed zeros included.
  std::int16_t y = 0;
  std::int16_t cb = 0;
  std::int16_t cr = 0;
};

// The marks of the Grid row by row, then one for the end of the scan, and then one for each
// restart. An index is empty if the scan is damaged or unusual. Any change to this layout or to
// Grid needs a new version in stored_crop_index.cc.
using CropIndex = std::vector<Mark>;

// Says which MCUs have marks, and where in the index each mark is. Every row of MCUs has a mark at
// its start, and then one every `spacing` MCUs.
class Grid {
 public:
  explicit Grid(const Layout& layout);

  std::int64_t spacing() const { return spacing_; }  // In MCUs.
  std::int64_t columns() const { return columns_; }
  std::int64_t mark_count() const { return restart_place(restarts_ + 1); }
  // The place of a mark in the index. The column after the last gives the next row's first mark,
  // which is where this row ends.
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

// Builds the index by reading the whole scan.
CropIndex build_index(const Layout& layout, BufferPool& pool);

// The smallest region that holds `wanted` and whose edges lie on marks or on the image's border.
Region cuttable_region(const Layout& layout, Region wanted);

// Makes the cutout of a region that `cuttable_region` gave. It has exactly the coefficients of the
// original. Returns nothing if the index does not fit the layout.
std::optional<JpegCutout> splice(const Layout& layout, const CropIndex& index, Region region,
                                 BufferPool& pool);

}  // namespace headrace::jpeg

#pragma once

#include <cstdint>
#include <vector>

#include "formats/jpeg/layout.h"

// Huffman codes can be read only in order, so decoding a region means reading all that comes before
// it. A crop index holds marks, which are places in the scan from which reading can start. With
// them, a decoder reads only the region's bits, and reads several pieces of those at once.
namespace headrace::jpeg {

// All that is needed to start reading at some MCU: its first bit, and the DC value of each
// component's previous block. If a restart marker precedes the MCU, this is the state before that
// marker. Marks are stored on disk with this layout.
struct [[gnu::packed]] Mark {
  bool operator==(const Mark&) const = default;

  std::uint32_t bit = 0;  // Counted from the start of the scan, stuffed zeros included.
  std::int16_t y = 0;
  std::int16_t cb = 0;
  std::int16_t cr = 0;
};

// The marks of the Grid row by row, then one for the end of the scan, and then one for each
// restart. An index is empty if the scan is damaged or unusual. Any change to this layout or to
// Grid needs a new version in stored_crop_index.cc.
using CropIndex = std::vector<Mark>;

// MCUs of one row with no restart among them. It holds places in the index rather than marks, so it
// can be made before the marks are known.
struct Piece {
  std::int64_t from = 0;
  std::int64_t to = 0;  // The first mark after its MCUs.
  // The restart that comes just before it, counted from 1, or else 0. Then `from` is its mark.
  std::int64_t restart = 0;
  std::int64_t mcu_count = 0;
};

// Says which MCUs have marks, and where in the index each mark is. Every row of MCUs has a mark at
// its start, and then one every `spacing` MCUs.
class Grid {
 public:
  explicit Grid(const Layout& layout);

  int spacing() const { return spacing_; }  // In MCUs.
  std::int64_t columns() const { return columns_; }
  std::int64_t mark_count() const { return restart_place(restarts_ + 1); }
  // The place of a mark in the index. The column after the last gives the next row's first mark,
  // which is where this row ends.
  std::int64_t place(std::int64_t row, std::int64_t column) const {
    return row * columns_ + column;
  }
  // Restarts count from 1.
  std::int64_t restart_place(std::int64_t restart) const { return rows_ * columns_ + restart; }

  // Cuts a rectangle of MCUs, whose left side has marks, into pieces. A piece ends at each restart,
  // and at the latest after `most_marks` times the spacing.
  std::vector<Piece> pieces(Range columns, Range rows, std::int64_t most_marks) const;

 private:
  int spacing_;
  std::int64_t mcu_columns_;
  std::int64_t restart_interval_;
  std::int64_t columns_;
  std::int64_t rows_;
  std::int64_t restarts_;
};

}  // namespace headrace::jpeg

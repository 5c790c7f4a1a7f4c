// Builds a crop index.

#include <algorithm>

#include "formats/jpeg/crop_index.h"
#include "formats/jpeg/scan_decoder.h"

namespace headrace::jpeg {
namespace {

// Closer marks make a cutout fit its window more tightly, but make the index larger.
constexpr std::int64_t kLeastSpacingPixels = 48;
constexpr std::int64_t kMostColumns = 32;

std::int64_t divide_up(std::int64_t count, std::int64_t by) { return (count + by - 1) / by; }

}  // namespace

Grid::Grid(const Layout& layout)
    : spacing_(std::max(divide_up(kLeastSpacingPixels, layout.mcu_width),
                        divide_up(layout.mcu_columns(), kMostColumns))),
      columns_(divide_up(layout.mcu_columns(), spacing_)),
      rows_(layout.mcu_rows()),
      restarts_(layout.restart_interval == 0
                    ? 0
                    : (rows_ * layout.mcu_columns() - 1) / layout.restart_interval) {}

CropIndex build_index(const Layout& layout, BufferPool& pool) {
  const Grid grid(layout);
  // A small file may claim a huge image, whose index would take much memory. Every mark needs an
  // MCU, which takes at least two bits, so a scan that is too short for them is refused first.
  if (grid.mark_count() > 8 * std::ssize(layout.scan)) return {};
  const auto reserved = pool.reserve(grid.mark_count() * std::int64_t{sizeof(Mark)});
  CropIndex index(grid.mark_count());
  ScanDecoder scanner(layout, pool);
  const std::int64_t columns = layout.mcu_columns();
  std::int64_t restarts = 0;
  for (std::int64_t row = 0, place = 0; row < layout.mcu_rows(); ++row) {
    for (std::int64_t column = 0, next_mark = 0; column < columns; ++column) {
      if (column == next_mark) {
        index[place++] = scanner.mark();
        next_mark += grid.spacing();
      }
      if (scanner.is_at_restart()) index[grid.restart_place(++restarts)] = scanner.mark();
      if (!scanner.read_mcu(nullptr)) return {};
    }
  }
  index[grid.place(layout.mcu_rows(), 0)] = scanner.mark();
  return index;
}

}  // namespace headrace::jpeg

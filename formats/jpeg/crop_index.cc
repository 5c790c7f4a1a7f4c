#include "formats/jpeg/crop_index.h"

#include <algorithm>

namespace headrace::jpeg {
namespace {

// With closer marks, fewer MCUs to the left of a window are read in vain, but the index is larger.
constexpr std::int64_t kLeastSpacingPixels = 48;
constexpr std::int64_t kMostColumns = 32;

std::int64_t divide_up(std::int64_t count, std::int64_t by) { return (count + by - 1) / by; }

}  // namespace

Grid::Grid(const Layout& layout)
    : spacing_(static_cast<int>(std::max(divide_up(kLeastSpacingPixels, layout.mcu_width),
                                         divide_up(layout.mcu_columns(), kMostColumns)))),
      mcu_columns_(layout.mcu_columns()),
      restart_interval_(layout.restart_interval),
      columns_(divide_up(mcu_columns_, spacing_)),
      rows_(layout.mcu_rows()),
      restarts_(restart_interval_ == 0 ? 0 : (rows_ * mcu_columns_ - 1) / restart_interval_) {}

std::vector<Piece> Grid::pieces(Range columns, Range rows, std::int64_t most_marks) const {
  std::vector<Piece> pieces;
  pieces.reserve(rows.size() * divide_up(columns.size(), spacing_ * most_marks));
  const std::int64_t last_mark = divide_up(columns.end, spacing_);
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    for (std::int64_t column = columns.begin; column < columns.end;) {
      const std::int64_t next_mark = std::min(column / spacing_ + most_marks, last_mark);
      Piece piece{place(row, column / spacing_), place(row, next_mark), 0,
                  std::min<std::int64_t>(next_mark * spacing_, columns.end) - column};
      if (restarts_ > 0) {
        const std::int64_t mcu = row * mcu_columns_ + column;
        const std::int64_t passed = mcu / restart_interval_;
        const std::int64_t to_restart = (passed + 1) * restart_interval_ - mcu;
        if (passed > 0 && to_restart == restart_interval_) {
          piece.restart = passed;
          piece.from = restart_place(passed);
        }
        if (passed < restarts_ &&
            column + to_restart < std::min(next_mark * spacing_, mcu_columns_)) {
          piece.to = restart_place(passed + 1);
          piece.mcu_count = std::min(piece.mcu_count, to_restart);
        }
      }
      pieces.push_back(piece);
      column += piece.mcu_count;
    }
  }
  return pieces;
}

}  // namespace headrace::jpeg

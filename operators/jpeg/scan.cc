// Builds a crop index.

#include <algorithm>

#include "operators/jpeg/crop_index.h"
#include "operators/jpeg/huffman.h"

namespace headrace::jpeg {
namespace {

// Closer marks waste less beside a crop, and take more memory.
constexpr std::int64_t kLeastSpacingPixels = 16;
constexpr std::int64_t kMostColumns = 32;

std::int64_t divide_up(std::int64_t count, std::int64_t by) { return (count + by - 1) / by; }

class Scanner {
 public:
  Scanner(const Layout& layout, BufferPool& pool)
      : layout_(layout),
        reader_(layout),
        buffer_(pool.take(static_cast<std::int64_t>(layout.scan.size() + kSlackBytes))),
        bytes_(reinterpret_cast<std::uint8_t*>(buffer_.get())) {
    std::fill_n(bytes_ + layout.scan.size(), kSlackBytes, 0);
    open_interval(0);
  }

  Mark mark() {
    while (zeros_passed_ < zeros_.size() && zeros_[zeros_passed_] < bit_ / 8) ++zeros_passed_;
    return {static_cast<std::uint32_t>(8 * (start_ + zeros_passed_) + bit_), dc_[0], dc_[1],
            dc_[2]};
  }

  // The two return false at anything that a decoder would have to repair.
  bool restart(std::int64_t number) {
    const std::size_t marker = start_ + interval_.read;
    if ((bit_ + 7) / 8 != interval_.written || marker + 2 > layout_.scan.size() ||
        layout_.scan[marker + 1] != 0xd0 + (number - 1) % 8) {
      return false;
    }
    open_interval(marker + 2);
    return true;
  }

  bool pass_mcu() {
    for (std::size_t index = 0; index < layout_.components.size(); ++index) {
      const Component& component = layout_.components[index];
      for (int block = 0; block < component.columns * component.rows; ++block) {
        const int dc = dc_[index] + reader_.read_dc(component, bytes_, bit_);
        // So that any two differ by a number that has a code.
        if (dc < -1024 || dc > 1023) return false;
        dc_[index] = static_cast<std::int16_t>(dc);
        reader_.skip_ac(component, bytes_, bit_);
      }
    }
    return reader_.is_valid() && bit_ <= 8 * interval_.written;
  }

 private:
  void open_interval(std::size_t start) {
    zeros_.clear();
    zeros_passed_ = 0;
    start_ = start;
    interval_ = unstuff(layout_.scan.subspan(start), bytes_, &zeros_);
    bit_ = 0;
    dc_ = {};
  }

  const Layout& layout_;
  BlockReader reader_;
  Buffer buffer_;
  std::uint8_t* bytes_;  // The scan from one restart to the next, unstuffed.
  std::size_t start_ = 0;
  Unstuffed interval_;
  std::vector<std::size_t> zeros_;
  std::size_t zeros_passed_ = 0;
  std::uint64_t bit_ = 0;
  Predictors dc_{};
};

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
  // A small file may claim a huge image. Every mark needs an MCU, of at least two bits.
  if (grid.mark_count() > 8 * std::ssize(layout.scan)) return {};
  CropIndex index(grid.mark_count());
  Scanner scanner(layout, pool);
  const std::int64_t interval = layout.restart_interval;
  const std::int64_t columns = layout.mcu_columns();
  std::int64_t restarts = 0;
  for (std::int64_t row = 0, mcu = 0, place = 0; row < layout.mcu_rows(); ++row) {
    for (std::int64_t column = 0, next_mark = 0; column < columns; ++column, ++mcu) {
      if (column == next_mark) {
        index[place++] = scanner.mark();
        next_mark += grid.spacing();
      }
      if (interval > 0 && mcu == (restarts + 1) * interval) {
        index[grid.restart_place(++restarts)] = scanner.mark();
        if (!scanner.restart(restarts)) return {};
      }
      if (!scanner.pass_mcu()) return {};
    }
  }
  index[grid.place(layout.mcu_rows(), 0)] = scanner.mark();
  return index;
}

}  // namespace headrace::jpeg

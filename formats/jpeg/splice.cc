// Makes a cutout: a small JPEG that holds one region of a large one, without decoding the rest.
// Within each row of MCUs, the region's bits lie between two marks of the crop index. Those pieces
// are copied one after another, under a new header. They cannot be copied quite as they are, since
// a block stores its DC value as the difference from the previous block's. Each piece now follows
// another block, so its first difference in each component is coded anew from the marks' values.
//
// For example, take a photo of 500x375 with MCUs of 16x16, which has 11 marks a row, 48 pixels
// apart. A window of 80x20 at (100, 40) widens to the region of 96x32 at (96, 32). That is two
// pieces of 6 MCUs: from mark 24 to 26, and from mark 35 to 37. Say that the luma values of those
// marks are 50, 60, 41 and 45, and that the pieces start with the differences 3 and -2. The cutout
// starts from 0, so the 3 becomes 50 + 3 - 0 = 53. The first piece ends at 60, so the -2 becomes
// 41 - 2 - 60 = -21.
//
// A restart marker resets the DC values, so it splits a piece in two. The cutout has no restarts.

#include <algorithm>
#include <cstdlib>

#include "formats/jpeg/crop_index.h"
#include "formats/jpeg/huffman.h"

namespace headrace::jpeg {
namespace {

// A run of MCUs with no restart inside.
struct Piece {
  Mark from;
  Mark to;
};

// Moves a mark past the restart marker that follows it. That skips the rest of the current byte,
// its stuffed zero if it has one, and the marker's two bytes. The DC values start again at 0.
Mark after_restart(Mark mark, std::span<const std::uint8_t> scan) {
  std::size_t byte = mark.bit / 8;
  if (mark.bit % 8 != 0 && byte < scan.size()) byte += scan[byte] == 0xff ? 2 : 1;
  return {static_cast<std::uint32_t>(8 * (byte + 2))};
}

std::vector<Piece> find_pieces(const Layout& layout, const CropIndex& index, Region region) {
  const Grid grid(layout);
  const std::int64_t cell_width = grid.spacing() * layout.mcu_width;
  const std::int64_t left = region.x / cell_width;
  const std::int64_t right = (region.x + region.width + cell_width - 1) / cell_width;
  const std::int64_t interval = layout.restart_interval;
  std::vector<Piece> pieces;
  for (std::int64_t row = region.y / layout.mcu_height;
       row * layout.mcu_height < region.y + region.height; ++row) {
    const auto mcu_at = [&](std::int64_t column) {
      return row * layout.mcu_columns() + std::min(column * grid.spacing(), layout.mcu_columns());
    };
    Mark from = index[grid.place(row, left)];
    if (interval > 0) {
      const std::int64_t first =
          std::max<std::int64_t>(1, (mcu_at(left) + interval - 1) / interval);
      for (std::int64_t restart = first; restart * interval < mcu_at(right); ++restart) {
        const Mark end = index[grid.restart_place(restart)];
        if (restart * interval > mcu_at(left)) pieces.push_back({from, end});
        from = after_restart(end, layout.scan);
      }
    }
    pieces.push_back({from, index[grid.place(row, right)]});
  }
  return pieces;
}

std::uint8_t* bytes_of(const Buffer& buffer) {
  return reinterpret_cast<std::uint8_t*>(buffer.get());
}

// Joins pieces into one unstuffed scan. A piece's first MCU is parsed as far as the last
// component's DC difference, so that each component's first one can be replaced. All other bits are
// copied.
class Joiner {
 public:
  Joiner(const Layout& layout, std::uint8_t* scratch, std::uint8_t* output)
      : layout_(layout), decoder_(layout), scratch_(scratch), out_(output) {}

  bool append(const Piece& piece) {
    const std::size_t first_byte = piece.from.bit / 8;
    const auto stuffed = layout_.scan.subspan(first_byte, (piece.to.bit + 7) / 8 - first_byte);
    const Unstuffed copied = unstuff(stuffed, scratch_);
    if (copied.read != stuffed.size()) return false;
    const std::uint64_t end = 8 * copied.written - (8 - piece.to.bit % 8) % 8;
    const Predictors before = {piece.from.y, piece.from.cb, piece.from.cr};
    std::uint64_t bit = piece.from.bit % 8;
    for (std::size_t index = 0; index < layout_.components.size(); ++index) {
      const Component& component = layout_.components[index];
      const int difference =
          before[index] + decoder_.read_dc(component, scratch_, bit) - dc_[index];
      if (std::abs(difference) >= 1 << kLargestDcSize) return false;
      decoder_.dc_codes(component).write_dc(difference, out_);
      const std::uint64_t kept = bit;
      const bool is_last = index + 1 == layout_.components.size();
      if (!is_last) skip_rest(component, bit);
      if (bit > end) return false;
      out_.copy(scratch_, kept, is_last ? end : bit);
    }
    dc_ = {piece.to.y, piece.to.cb, piece.to.cr};
    return decoder_.is_valid();
  }

  std::span<const std::uint8_t> finish() { return out_.finish(); }

 private:
  void skip_rest(const Component& component, std::uint64_t& bit) {
    decoder_.skip_ac(component, scratch_, bit);
    for (int block = 1; block < component.columns * component.rows; ++block) {
      decoder_.read_dc(component, scratch_, bit);
      decoder_.skip_ac(component, scratch_, bit);
    }
  }

  const Layout& layout_;
  BlockDecoder decoder_;
  std::uint8_t* scratch_;
  BitWriter out_;
  Predictors dc_{};
};

}  // namespace

Region cuttable_region(const Layout& layout, Region wanted) {
  const auto widen = [](std::int64_t& begin, std::int64_t& size, std::int64_t grain,
                        std::int64_t whole) {
    const std::int64_t end = std::min((begin + size + grain - 1) / grain * grain, whole);
    begin = begin / grain * grain;
    size = end - begin;
  };
  widen(wanted.x, wanted.width, Grid(layout).spacing() * layout.mcu_width, layout.width);
  widen(wanted.y, wanted.height, layout.mcu_height, layout.height);
  return wanted;
}

std::optional<JpegCutout> splice(const Layout& layout, const CropIndex& index, Region region,
                                 BufferPool& pool) {
  if (std::ssize(index) != Grid(layout).mark_count()) return std::nullopt;
  const std::vector<Piece> pieces = find_pieces(layout, index, region);
  // A piece can grow by three longer DC codes, and the BitWriter stores 8 bytes at a time.
  constexpr std::int64_t kGrowthBytes = 16;
  std::int64_t longest = 0;
  std::int64_t total = 0;
  std::uint32_t reached = 0;
  for (const auto& [from, to] : pieces) {
    if (from.bit < reached || to.bit <= from.bit || to.bit > 8 * layout.scan.size())
      return std::nullopt;
    reached = to.bit;
    const std::int64_t bytes = (to.bit - from.bit) / 8 + 2;
    longest = std::max(longest, bytes);
    total += bytes + kGrowthBytes;
  }
  constexpr auto kSlack = static_cast<std::int64_t>(kSlackBytes);
  const Buffer scratch = pool.take(longest + kSlack + total + kGrowthBytes);
  Joiner joiner(layout, bytes_of(scratch), bytes_of(scratch) + longest + kSlack);
  for (const Piece& piece : pieces) {
    if (!joiner.append(piece)) return std::nullopt;
  }

  const std::span<const std::uint8_t> joined = joiner.finish();
  const std::vector<std::uint8_t> header = layout.write_header(region.width, region.height);
  Buffer file = pool.take(std::ssize(header) + 2 * std::ssize(joined) + 2);
  std::uint8_t* end = stuff(joined, std::ranges::copy(header, bytes_of(file)).out);
  *end++ = 0xff;
  *end++ = 0xd9;
  const std::span<const std::uint8_t> bytes(bytes_of(file), end);
  return JpegCutout{bytes, region, std::move(file)};
}

}  // namespace headrace::jpeg

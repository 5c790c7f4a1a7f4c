#include "formats/jpeg/unstuffed.h"

#include <algorithm>

#include "formats/jpeg/bits.h"

namespace headrace::jpeg {
namespace {

// The mark at which a piece starts. After a restart, that skips the rest of the current byte, its
// stuffed zero if it has one, and the marker's two bytes. The DC values start again at 0.
Mark start_of(const Piece& piece, const CropIndex& index, std::span<const std::uint8_t> scan) {
  const Mark mark = index[piece.from];
  if (piece.restart == 0) return mark;
  std::size_t byte = mark.bit / 8;
  if (mark.bit % 8 != 0 && byte < scan.size()) byte += scan[byte] == 0xff ? 2 : 1;
  return {static_cast<std::uint32_t>(8 * (byte + 2))};
}

}  // namespace

std::optional<UnstuffedScan> UnstuffedScan::of(const Layout& layout, BufferPool& pool) {
  // A small file may claim a huge image, whose index would take much memory. Every block takes at
  // least two bits, so a scan that is too short for them is refused first.
  std::int64_t mcus_left = layout.mcu_columns() * layout.mcu_rows();
  if (2 * mcus_left * layout.blocks_in_mcu() > 8 * std::ssize(layout.scan)) return std::nullopt;
  UnstuffedScan scan{{pool.take(std::ssize(layout.scan) + kSlackBytes)}};
  auto* bytes = reinterpret_cast<std::uint8_t*>(scan.bytes.buffer.get());
  std::int64_t& size = scan.bytes.size;
  for (std::span rest = layout.scan;; rest = rest.subspan(2)) {
    const std::size_t zeros_before = scan.zeros.size();
    const Unstuffed copied = unstuff(rest, bytes + size, &scan.zeros);
    if (copied.written == 0) return std::nullopt;
    for (std::uint32_t& zero : std::span(scan.zeros).subspan(zeros_before)) zero += size;
    const std::int64_t mcus =
        layout.restart_interval > 0 ? std::min(layout.restart_interval, mcus_left) : mcus_left;
    scan.intervals.push_back({static_cast<std::uint32_t>(8 * size),
                              static_cast<std::uint32_t>(8 * (size + copied.written)), mcus});
    size += static_cast<std::int64_t>(copied.written);
    mcus_left -= mcus;
    if (mcus_left == 0) return scan;
    rest = rest.subspan(copied.read);
    if (rest.size() < 2 || rest[1] != 0xd0 + (scan.intervals.size() - 1) % 8) return std::nullopt;
    bytes[size++] = rest[0];
    bytes[size++] = rest[1];
  }
}

void UnstuffedScan::count_zeros_in(CropIndex& index, const Grid& grid) const {
  // The marks of the grid are in order, and so are those of the restarts.
  const std::span marks(index);
  const std::size_t first_restart = grid.restart_place(1);
  for (const std::span in_order : {marks.first(first_restart), marks.subspan(first_restart)}) {
    std::uint32_t passed = 0;
    for (Mark& mark : in_order) {
      while (passed < zeros.size() && zeros[passed] < mark.bit / 8) ++passed;
      mark.bit += 8 * passed;
    }
  }
}

std::optional<Excerpt> Excerpt::of(const Layout& layout, const CropIndex& index,
                                   std::span<const Piece> pieces, BufferPool& pool) {
  if (std::ssize(index) != Grid(layout).mark_count()) return std::nullopt;
  Excerpt excerpt;
  excerpt.runs.reserve(pieces.size());
  const std::int64_t blocks_in_mcu = layout.blocks_in_mcu();
  std::int64_t most_bytes = 0;
  std::uint32_t reached = 0;
  std::uint32_t first_block = 0;
  for (const Piece& piece : pieces) {
    const Mark from = start_of(piece, index, layout.scan);
    const std::uint32_t end = index[piece.to].bit;
    if (from.bit < reached || end <= from.bit || end > 8 * layout.scan.size()) return std::nullopt;
    reached = end;
    most_bytes += (end - from.bit) / 8 + 2;
    const auto blocks = static_cast<std::uint32_t>(piece.mcu_count * blocks_in_mcu);
    excerpt.runs.push_back({from.bit, end, first_block, blocks, {from.y, from.cb, from.cr}});
    first_block += blocks;
  }

  // So far the runs count the bits of the file. Now each moves to its copy.
  excerpt.bytes.buffer = pool.take(most_bytes + kSlackBytes);
  auto* bytes = reinterpret_cast<std::uint8_t*>(excerpt.bytes.buffer.get());
  std::int64_t& size = excerpt.bytes.size;
  for (Run& run : excerpt.runs) {
    const auto stuffed = layout.scan.subspan(run.bit / 8, (run.end_bit + 7) / 8 - run.bit / 8);
    const Unstuffed copied = unstuff(stuffed, bytes + size);
    if (copied.read != stuffed.size()) return std::nullopt;
    run.bit = 8 * size + run.bit % 8;
    size += static_cast<std::int64_t>(copied.written);
    run.end_bit = 8 * size - (8 - run.end_bit % 8) % 8;
  }
  return excerpt;
}

}  // namespace headrace::jpeg

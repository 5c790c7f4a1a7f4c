#include "formats/video/file_blocks.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace headrace::video {
namespace {

constexpr std::int64_t kLeastBlockBytes = 128 << 10;
// Tracks may lie far apart, and a packet is looked for behind FFmpeg's place.
constexpr std::size_t kKeptBlocks = 4;

}  // namespace

// Looks in the payload from `offset` on, after its first `skipped` bytes.
std::optional<PacketPlace> FileBlocks::search(std::string_view bytes, const Framing& framing,
                                              std::int64_t offset, std::int64_t skipped) {
  constexpr std::int64_t kSlackBytes = 256;
  const std::int64_t size = std::ssize(bytes);
  if (offset < 0 || offset >= source_.size) return std::nullopt;
  if (framing.cell_bytes == 0) {
    const std::size_t found = bytes_at(offset + skipped, size + kSlackBytes).find(bytes);
    if (found == std::string::npos) return std::nullopt;
    return PacketPlace{{offset + skipped + static_cast<std::int64_t>(found), size}, 0, size};
  }
  // Where each cell with some payload starts, and where that starts in all of it.
  std::vector<std::pair<std::int64_t, std::int64_t>> cells;
  std::string payload;
  const std::int64_t wanted = skipped + size + kSlackBytes;
  const std::int64_t end = std::min(source_.size, offset + 64 * wanted + (1 << 20));
  for (; offset < end && std::ssize(payload) < wanted; offset += framing.cell_bytes) {
    const std::int64_t before = std::ssize(payload);
    framing.unwrap(bytes_at(offset, framing.cell_bytes), payload);
    if (std::ssize(payload) > before) cells.emplace_back(offset, before);
  }
  if (payload.find(bytes, skipped) == std::string::npos) return std::nullopt;
  const auto found = static_cast<std::int64_t>(payload.find(bytes, skipped));
  const auto cell_with = [&](std::int64_t place) {
    return *std::prev(
        std::ranges::upper_bound(cells, place, {}, &decltype(cells)::value_type::second));
  };
  const auto [first, payload_before] = cell_with(found);
  const std::int64_t last_end = cell_with(found + size - 1).first + framing.cell_bytes;
  return PacketPlace{
      {first, std::min(last_end, source_.size) - first}, found - payload_before, size};
}

// FFmpeg gives the place of a packet's header, or of several packets. Wherever the same bytes are
// found is as good as their own place.
PacketPlace FileBlocks::locate(std::string_view packet, std::int64_t position,
                               const Framing& framing, const PacketPlace& previous) {
  // In a camera's MPEG-TS, four bytes of time come before each cell.
  const std::int64_t stamp_bytes = framing.cell_bytes == 192 ? 4 : 0;
  std::optional<PacketPlace> place;
  if (position >= 0) place = search(packet, framing, position + stamp_bytes, 0);
  if (!place && previous.stored.size > 0)
    place = search(packet, framing, previous.stored.offset, previous.skipped + previous.size);
  return place ? *place : PacketPlace{.copy = std::string(packet)};
}

std::string FileBlocks::bytes_at(std::int64_t offset, std::int64_t size) {
  const std::int64_t block_bytes = std::max(source_.block_bytes, kLeastBlockBytes);
  std::string bytes;
  for (const std::int64_t end = std::min(offset + size, source_.size); offset < end;) {
    const std::int64_t start = offset / block_bytes * block_bytes;
    auto block = std::ranges::find(blocks_, start, &decltype(blocks_)::value_type::first);
    if (block == blocks_.end()) {
      std::string contents(std::min(block_bytes, source_.size - start), '\0');
      source_.read(start, std::as_writable_bytes(std::span(contents)));
      if (blocks_.size() == kKeptBlocks) blocks_.pop_front();
      block = blocks_.emplace(blocks_.end(), start, std::move(contents));
    }
    const std::int64_t count = std::min(end, start + block_bytes) - offset;
    bytes.append(block->second, offset - start, count);
    offset += count;
  }
  return bytes;
}

bool CellWatch::reaches(const VideoPacket& packet) {
  const ByteSpan& stored = packet.place.stored;
  if (framing_.cell_bytes == 0 || stored.size == 0) return true;
  if (next_cell_ < 0) next_cell_ = stored.offset;
  return follow(stored.end(), packet.is_start ? stored.offset : -1);
}

// The counter may jump in the cell at `join`.
bool CellWatch::follow(std::int64_t end, std::int64_t join) {
  for (; next_cell_ >= 0 && next_cell_ < end; next_cell_ += framing_.cell_bytes) {
    const std::string head = file_.bytes_at(next_cell_, 4);
    if (head.size() < 4 || head[0] != 'G') return false;
    const int id = (head[1] & 0x1f) << 8 | static_cast<std::uint8_t>(head[2]);
    if (id != framing_.stream_id || (head[3] & 0x10) == 0) continue;
    const int before = std::exchange(counter_, head[3] & 0xf);
    if (before >= 0 && counter_ != (before + 1) % 16 && next_cell_ != join) return false;
  }
  return true;
}

}  // namespace headrace::video

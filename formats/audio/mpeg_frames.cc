#include "formats/audio/mpeg_frames.h"

#include <algorithm>
#include <array>

namespace headrace {
namespace {

std::uint32_t big_endian(std::string_view bytes, std::size_t place) {
  std::uint32_t number = 0;
  for (std::size_t index = place; index < place + 4; ++index)
    number = number << 8 | (index < bytes.size() ? static_cast<std::uint8_t>(bytes[index]) : 0);
  return number;
}

// The size of the frame that starts here, or 0 if none does.
// See ISO/IEC 11172-3 and 13818-3. Layer I is not used for anything.
std::size_t mp3_frame_size(std::string_view bytes) {
  // In kbit/s: of MPEG-1's layers III and II, and of both in the later versions.
  constexpr std::array<std::array<int, 16>, 3> kBitRates = {
      {{0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320},
       {0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384},
       {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160}}};
  const std::uint32_t header = big_endian(bytes, 0);
  const std::uint32_t version = header >> 19 & 3;  // 3 is MPEG-1, 2 is MPEG-2, and 0 is 2.5.
  const std::uint32_t layer = header >> 17 & 3;    // 1 is III, and 2 is II.
  const int rate =
      std::array{44'100, 48'000, 32'000, 0}[header >> 10 & 3] >> (version == 0 ? 2 : 3 - version);
  if (header >> 21 != 0x7ff || version == 1 || layer == 0 || layer == 3 || rate == 0) return 0;
  const int bit_rate = kBitRates[version == 3 ? layer - 1 : 2][header >> 12 & 15];
  const int samples = layer == 1 && version != 3 ? 576 : 1152;
  return bit_rate == 0 ? 0 : samples * 125 * bit_rate / rate + (header >> 9 & 1);
}

std::size_t adts_frame_size(std::string_view bytes) {
  return (big_endian(bytes, 0) >> 16 & 0xfff6) == 0xfff0 ? big_endian(bytes, 3) >> 13 & 0x1fff : 0;
}

// Junk comes before a frame, unless it ends the file.
MpegFrame find_frame(std::string_view packet, std::size_t (*size_at)(std::string_view)) {
  constexpr std::size_t kHeaderBytes = 7;
  if (packet.size() < kHeaderBytes && packet.starts_with('\xff')) return {packet, true};
  for (std::size_t place = 0; place < packet.size(); place = packet.find('\xff', place + 1)) {
    const std::string_view rest = packet.substr(place);
    const std::size_t size = size_at(rest);
    if (size > 0 && (place == 0 || size == rest.size()))
      return {rest.substr(0, size), size > rest.size()};
  }
  return {};
}

}  // namespace

MpegFrame find_mp3_frame(std::string_view packet) { return find_frame(packet, mp3_frame_size); }

MpegFrame find_adts_frame(std::string_view packet) { return find_frame(packet, adts_frame_size); }

bool lacks_stated_frames(std::string_view file, std::int64_t frames) {
  constexpr std::size_t kHeaderReach = 42;
  const std::string_view head = file.substr(0, kHeaderReach);
  const std::size_t place = std::min(head.find("Xing"), head.find("Info"));
  if (place == std::string_view::npos) return false;
  const std::uint32_t flags = big_endian(file, place + 4);
  // Encoders differ on whether the header's own frame counts.
  return (flags & 1) != 0 && big_endian(file, place + 8) > frames + 1 &&
         ((flags & 2) == 0 || big_endian(file, place + 12) > file.size());
}

std::string_view without_tags(std::string_view file) {
  constexpr std::size_t kHeaderBytes = 10;
  while (file.starts_with("ID3") && file.size() >= kHeaderBytes) {
    std::size_t size = 0;
    for (const char digit : file.substr(6, 4)) size = size << 7 | (digit & 0x7f);
    file.remove_prefix(std::min(kHeaderBytes + size, file.size()));
  }
  const std::string_view rest = file.substr(std::min(file.find_first_not_of('\0'), file.size()));
  return mp3_frame_size(rest) > 0 ? rest : file;
}

}  // namespace headrace

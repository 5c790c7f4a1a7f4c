#include "formats/audio/ogg_timing.h"

#include <vorbis/codec.h>

#include <array>
#include <utility>

namespace headrace {
namespace {

// Counts the samples of a stream's first packets, until one says where it ends.
class OggCounter {
 public:
  OggCounter() {
    ogg_sync_init(&pages_);
    vorbis_info_init(&info_);
    vorbis_comment_init(&comment_);
  }
  OggCounter(const OggCounter&) = delete;
  OggCounter& operator=(const OggCounter&) = delete;
  ~OggCounter() {
    ogg_stream_clear(&packets_);
    vorbis_comment_clear(&comment_);
    vorbis_info_clear(&info_);
    ogg_sync_clear(&pages_);
  }

  OggStart find_start(std::string_view file) {
    bool is_opus = false;
    std::int64_t counted = 0;
    std::int64_t last_block = 0;
    ogg_packet packet{};
    for (int number = 0; next(file, packet); ++number) {
      const std::string_view bytes(reinterpret_cast<const char*>(packet.packet), packet.bytes);
      if (number == 0) is_opus = bytes.starts_with("OpusHead");
      if (number < (is_opus ? 2 : 3)) {
        if (!is_opus && vorbis_synthesis_headerin(&info_, &comment_, &packet) != 0) break;
        continue;
      }
      // Each block of Vorbis overlaps the one before it by half.
      const std::int64_t block = is_opus ? 0 : vorbis_packet_blocksize(&info_, &packet);
      const std::int64_t before = std::exchange(last_block, block);
      counted += is_opus ? opus_samples(bytes) : (before > 0 ? (before + block) / 4 : 0);
      if (packet.granulepos == -1) continue;
      if (packet.granulepos > counted) return OggStart::later;
      // The last page may end early, to drop the encoder's padding.
      return packet.granulepos < counted && packet.e_o_s == 0 ? OggStart::earlier
                                                              : OggStart::at_zero;
    }
    return OggStart::at_zero;
  }

 private:
  bool next(std::string_view& file, ogg_packet& packet) {
    constexpr long kPieceBytes = 8192;
    while (ogg_stream_packetout(&packets_, &packet) != 1) {
      ogg_page page{};
      while (ogg_sync_pageout(&pages_, &page) != 1) {
        char* room = file.empty() ? nullptr : ogg_sync_buffer(&pages_, kPieceBytes);
        if (room == nullptr) return false;
        const std::size_t count = file.copy(room, kPieceBytes);
        ogg_sync_wrote(&pages_, static_cast<long>(count));
        file.remove_prefix(count);
      }
      if (ogg_stream_check(&packets_) != 0) ogg_stream_init(&packets_, ogg_page_serialno(&page));
      ogg_stream_pagein(&packets_, &page);
    }
    return true;
  }

  ogg_sync_state pages_{};
  ogg_stream_state packets_{};
  vorbis_info info_{};
  vorbis_comment comment_{};
};

}  // namespace

OggStart start_of_ogg(std::string_view file) {
  return file.starts_with("OggS") ? OggCounter().find_start(file) : OggStart::at_zero;
}

std::int64_t opus_samples(std::string_view packet) {
  if (packet.empty()) return 0;
  const int first = static_cast<std::uint8_t>(packet[0]);
  const int mode = first >> 3;
  std::int64_t samples = 120 << (mode & 3);
  if (mode < 16)
    samples = mode < 12 ? std::array{480, 960, 1920, 2880}[mode & 3] : 480 << (mode & 1);
  if ((first & 3) == 3) return packet.size() > 1 ? samples * (packet[1] & 0x3f) : 0;
  return (first & 3) == 0 ? samples : 2 * samples;
}

}  // namespace headrace

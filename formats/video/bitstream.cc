#include "formats/video/bitstream.h"

#include <algorithm>
#include <charconv>
#include <set>

namespace headrace::video {
namespace {

using namespace std::string_view_literals;

constexpr auto kStartCode = "\0\0\1"sv;
// A packet of MPEG-4 that is this short may only hold a place.
constexpr std::size_t kLongestPlaceholder = 19;

int byte_at(std::string_view bytes, std::size_t place) {
  return place < bytes.size() ? static_cast<std::uint8_t>(bytes[place]) : 0;
}

// What a NAL unit is. A packet with any that comes before `spare` cannot be skipped.
enum class Unit : std::uint8_t {
  sequence_header,
  other_header,
  end,
  reference,
  spare,
  note,
  unknown
};

// These two take its first byte. See table 7-1 of each standard.
Unit h264_unit(int first) {
  const int type = first & 0x1f;
  if (type >= 1 && type <= 5) return (first & 0x60) != 0 ? Unit::reference : Unit::spare;
  if (type == 7 || type == 8) return type == 7 ? Unit::sequence_header : Unit::other_header;
  return type >= 6 && type <= 12 ? Unit::note : Unit::unknown;
}

Unit hevc_unit(int first) {
  const int type = first >> 1 & 0x3f;
  if (type < 32) return type > 14 || type % 2 == 1 ? Unit::reference : Unit::spare;
  if (type <= 34) return type == 33 ? Unit::sequence_header : Unit::other_header;
  if (type == 36 || type == 37) return Unit::end;
  return type <= 40 ? Unit::note : Unit::unknown;
}

// The NAL units of a packet of H.264 or HEVC.
std::vector<std::string_view> units_of(std::string_view bytes, std::size_t length_bytes) {
  std::vector<std::string_view> units;
  while (length_bytes > 0 && bytes.size() > length_bytes) {
    std::size_t length = 0;
    for (std::size_t place = 0; place < length_bytes; ++place)
      length = length << 8 | byte_at(bytes, place);
    units.push_back(bytes.substr(length_bytes, length));
    bytes.remove_prefix(length_bytes + units.back().size());
  }
  for (std::size_t start = bytes.find(kStartCode); length_bytes == 0 && start < bytes.size();) {
    bytes.remove_prefix(start + kStartCode.size());
    start = bytes.find(kStartCode);
    const std::string_view unit = bytes.substr(0, start);
    units.push_back(unit.substr(0, unit.find_last_not_of('\0') + 1));
  }
  return units;
}

// A superframe, which ends in an index, always has a frame that is shown.
bool is_shown_in_vp9(std::string_view bytes) {
  if ((byte_at(bytes, bytes.size() - 1) & 0xe0) == 0xc0) return true;
  const bool is_profile_3 = (byte_at(bytes, 0) & 0x30) == 0x30;
  constexpr int kShowsOldOrNew = 0b1010;
  return (byte_at(bytes, 0) << (is_profile_3 ? 1 : 0) & kShowsOldOrNew) != 0;
}

std::int64_t x264_build_in(std::string_view bytes) {
  constexpr auto kName = "x264 - core "sv;
  const std::size_t found = bytes.find(kName);
  std::uint16_t build = 0;
  if (found != std::string_view::npos)
    std::from_chars(bytes.data() + found + kName.size(), bytes.data() + bytes.size(), build);
  return build;
}

}  // namespace

BitstreamSurvey::BitstreamSurvey(Codec codec)
    : codec_(std::move(codec)), context_(make_decoder(codec_, AVMEDIA_TYPE_VIDEO)) {
  const AVCodecID id = context_->codec_id;
  if (id != AV_CODEC_ID_MJPEG) {
    parser_.reset(allocated(ffmpeg().av_parser_init(id)));
    parser_->flags |= PARSER_FLAG_COMPLETE_FRAMES;
  }
  const std::string_view setup = codec_.setup;
  if (!setup.empty() && !setup.starts_with(kStartCode) && !setup.starts_with("\0\0\0\1"sv))
    length_bytes_ = (byte_at(setup, id == AV_CODEC_ID_H264 ? 4 : 21) & 3) + 1;
}

VideoPacket BitstreamSurvey::add(const AVPacket& packet) {
  const AVCodecID id = context_->codec_id;
  const std::string_view bytes = bytes_of(packet);
  VideoPacket found{.is_start = id == AV_CODEC_ID_MJPEG};
  if (parser_) {
    const Complaints ignored;  // The decoder will have them again.
    std::uint8_t* unused = nullptr;
    int unused_size = 0;
    parser_->key_frame = -1;
    parser_->pict_type = AV_PICTURE_TYPE_NONE;
    ffmpeg().av_parser_parse2(parser_.get(), context_.get(), &unused, &unused_size, packet.data,
                              packet.size, AV_NOPTS_VALUE, AV_NOPTS_VALUE, -1);
    found.is_start = parser_->pict_type == AV_PICTURE_TYPE_I && parser_->key_frame != 0;
    found.is_spare = parser_->pict_type == AV_PICTURE_TYPE_B;
    has_b_frames_ = has_b_frames_ || found.is_spare;
  }
  if (id == AV_CODEC_ID_H264 || id == AV_CODEC_ID_HEVC) {
    read_units(bytes, found);
  } else if (id == AV_CODEC_ID_VP8 || id == AV_CODEC_ID_VP9) {
    if (id == AV_CODEC_ID_VP8 ? (bytes[0] & 0x10) == 0 : !is_shown_in_vp9(bytes))
      has_frame_per_packet_ = false;
  } else if (codec_.name.starts_with("mpeg")) {
    read_mpeg(bytes, found);
  }
  is_first_ = false;
  return found;
}

void BitstreamSurvey::read_units(std::string_view bytes, VideoPacket& packet) {
  const bool is_hevc = context_->codec_id == AV_CODEC_ID_HEVC;
  std::string headers;
  std::set<Unit> found;
  int layer = 0;
  for (const std::string_view unit : units_of(bytes, length_bytes_)) {
    const Unit kind = is_hevc ? hevc_unit(byte_at(unit, 0)) : h264_unit(byte_at(unit, 0));
    if (kind != Unit::unknown) found.insert(kind);
    if (kind == Unit::reference || kind == Unit::spare) layer = byte_at(unit, 1) & 7;
    if (kind != Unit::sequence_header && kind != Unit::other_header) continue;
    headers.append(kStartCode).append(unit);
    if (!codec_.setup.empty() && codec_.setup.find(unit) == std::string::npos)
      has_new_headers_ = true;
  }
  const bool has_sequence_header = found.contains(Unit::sequence_header);
  const bool has_slices = found.contains(Unit::reference) || found.contains(Unit::spare);
  if (codec_.setup.empty() && has_sequence_header) codec_.setup = headers;
  if (is_hevc) layers_.push_back(layer);
  if (is_first_ && !is_hevc) codec_.x264_build = x264_build_in(bytes);
  packet.is_start = packet.is_start && (has_sequence_header || !has_new_headers_);
  packet.is_spare = has_slices && *found.begin() >= Unit::spare;
  const bool is_field =
      !is_hevc && (parser_->picture_structure == AV_PICTURE_STRUCTURE_TOP_FIELD ||
                   parser_->picture_structure == AV_PICTURE_STRUCTURE_BOTTOM_FIELD);
  if (is_field) packet.is_spare = false;
  // A packet in which nothing is known is taken for a damaged frame, which keeps its number.
  if (is_field || (!has_slices && !found.empty())) has_frame_per_packet_ = false;
}

void BitstreamSurvey::read_mpeg(std::string_view bytes, VideoPacket& packet) {
  const bool is_mpeg4 = context_->codec_id == AV_CODEC_ID_MPEG4;
  const auto picture_code = is_mpeg4 ? "\0\0\1\xb6"sv : "\0\0\1\0"sv;
  const std::size_t picture = bytes.find(picture_code);
  if (picture == std::string_view::npos) {
    packet.is_start = packet.is_spare = false;
    if (bytes.starts_with(kStartCode) || bytes.size() <= kLongestPlaceholder)
      has_frame_per_packet_ = false;
    return;
  }
  if (codec_.setup.empty() && packet.is_start) codec_.setup = bytes.substr(0, picture);
  if (picture > 0) packet.is_spare = false;
  if (!is_mpeg4) return;
  is_packed_ = is_packed_ || bytes.find(picture_code, picture + 1) != std::string_view::npos;
  if (bytes.size() <= kLongestPlaceholder) packet.is_start = false;
  if (is_packed_ || bytes.size() <= kLongestPlaceholder) has_frame_per_packet_ = false;
}

Codec BitstreamSurvey::finish(std::vector<VideoPacket>& packets) const {
  // In HEVC, higher temporal layers may refer to what its own layer does not.
  const int top = layers_.empty() ? 0 : std::ranges::max(layers_);
  for (std::size_t number = 0; number < packets.size(); ++number) {
    if (is_packed_ || (!layers_.empty() && layers_[number] < top)) packets[number].is_spare = false;
  }
  if (!packets.empty()) packets.front().is_start = true;
  Codec codec = codec_;
  codec.is_reusable = !has_new_headers_ && !codec.name.starts_with("mpeg") && codec.name != "mjpeg";
  return codec;
}

}  // namespace headrace::video

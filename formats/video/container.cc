#include "formats/video/container.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <tuple>

#include "core/limits.h"

namespace headrace::video {
namespace {

constexpr int kInputBytes = 32 << 10;
// In the order of Container::Kind.
constexpr std::array<std::string_view, 8> kDemuxers = {
    "mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm", "avi", "mpegts", "mp3", "aac", "wav", "ogg"};
constexpr const char* kCutShort = "the file is truncated";

}  // namespace

// A file that makes FFmpeg read it over and over is refused before it can take long.
Container::Container(const ByteSource& source)
    : file_(source), allowance_bytes_(64 * source.size + (64 << 20)) {
  const Ffmpeg& av = ffmpeg();
  const Complaints complaints;
  auto* buffer = static_cast<std::uint8_t*>(allocated(av.av_malloc(kInputBytes)));
  input_.reset(allocated(av.avio_alloc_context(buffer, kInputBytes, 0, this, read, nullptr, seek)));
  const int code = av.av_probe_input_buffer2(input_.get(), &demuxer_, "", nullptr, 0, 0);
  rethrow();
  if (code == AVERROR(ENOMEM)) throw std::bad_alloc();
  if (code >= 0)
    kind_ = static_cast<Kind>(std::ranges::find(kDemuxers, demuxer_->name) - kDemuxers.begin());
}

void Container::open() {
  const Ffmpeg& av = ffmpeg();
  const Complaints complaints;
  packet_.reset(allocated(av.av_packet_alloc()));
  AVFormatContext* format = allocated(av.avformat_alloc_context());
  format->pb = input_.get();
  format->io_open = [](AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) {
    return AVERROR(EPERM);
  };
  const int code = av.avformat_open_input(&format, "", demuxer_, nullptr);
  format_.reset(format);  // FFmpeg has freed it if that failed.
  rethrow();
  if (code < 0) throw SampleError("its header is damaged or missing: " + complaints.reason(code));
  if (kind_ == Kind::transport) probe_tracks();
  for (AVStream* stream : std::span(format->streams, format->nb_streams))
    stream->discard = AVDISCARD_ALL;
}

// Some tracks of MPEG-TS are known only by their contents, which FFmpeg looks at as they come.
void Container::probe_tracks() {
  const Ffmpeg& av = ffmpeg();
  const auto is_unknown = [](const AVStream* stream) {
    return stream->codecpar->codec_id == AV_CODEC_ID_NONE ||
           stream->codecpar->codec_id == AV_CODEC_ID_BIN_DATA;
  };
  constexpr int kMostPackets = 200;
  int count = 0;
  for (; count < kMostPackets &&
         std::ranges::any_of(std::span(format_->streams, format_->nb_streams), is_unknown);
       ++count) {
    av.av_packet_unref(packet_.get());
    av.av_read_frame(format_.get(), packet_.get());
  }
  if (count > 0) av.av_seek_frame(format_.get(), -1, 0, AVSEEK_FLAG_BYTE);
  rethrow();
}

const AVStream* Container::choose(AVMediaType type) {
  const auto rank = [](const AVStream& stream) {
    const AVCodecParameters& codec = *stream.codecpar;
    return std::tuple(stream.disposition & AV_DISPOSITION_DEFAULT,
                      std::int64_t{codec.width} * codec.height, codec.ch_layout.nb_channels);
  };
  AVStream* best = nullptr;
  for (AVStream* stream : std::span(format_->streams, format_->nb_streams)) {
    const bool is_cover = (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) != 0;
    if (stream->codecpar->codec_type != type || is_cover) continue;
    if (best == nullptr || rank(*stream) > rank(*best)) best = stream;
  }
  if (best != nullptr) chosen_.emplace_back(best)->discard = AVDISCARD_DEFAULT;
  return best;
}

const AVPacket* Container::next() {
  const Ffmpeg& av = ffmpeg();
  while (true) {
    const Complaints complaints(format_.get());
    av.av_packet_unref(packet_.get());
    const int code = av.av_read_frame(format_.get(), packet_.get());
    rethrow();
    // Matroska's demuxer skips over damage, and only its message tells.
    if ((code < 0 && code != AVERROR_EOF) || (kind_ == Kind::matroska && !complaints.empty())) {
      damage_ = complaints.reason(code);
      return nullptr;
    }
    const bool is_partial = (packet_->flags & AV_PKT_FLAG_CORRUPT) != 0 && kind_ < Kind::transport;
    if (code < 0 || is_partial) {
      if (is_partial || ends_early()) damage_ = kCutShort;
      return nullptr;
    }
    if (std::ranges::count(chosen_, format_->streams[packet_->stream_index]) == 0) continue;
    if (changes_setup()) {
      damage_ = "the settings of its codec change there, which is not supported";
      return nullptr;
    }
    if (skips_chunks()) {
      damage_ = "some of its packets are lost";
      return nullptr;
    }
    if (++packet_count_ > limits::kVideoPackets)
      throw SampleError(fmt::format("it has over {} packets", limits::kVideoPackets));
    if (packet_->pos >= 0) last_position_ = packet_->pos;
    if (packet_->size > 0) return packet_.get();
  }
}

// An MP4 that was edited together may have several headers for one track.
bool Container::changes_setup() const {
  std::size_t size = 0;
  const std::uint8_t* setup =
      ffmpeg().av_packet_get_side_data(packet_.get(), AV_PKT_DATA_NEW_EXTRADATA, &size);
  const AVCodecParameters& codec = *format_->streams[packet_->stream_index]->codecpar;
  return setup != nullptr &&
         !std::equal(setup, setup + size, codec.extradata, codec.extradata + codec.extradata_size);
}

// AVI's demuxer passes over damage without a word, but the file's index still lists what was there.
bool Container::skips_chunks() {
  AVStream* stream = format_->streams[packet_->stream_index];
  if (kind_ != Kind::avi || stream->codecpar->codec_type != AVMEDIA_TYPE_VIDEO ||
      packet_->size == 0)
    return false;
  const AVIndexEntry* following = ffmpeg().avformat_index_get_entry(stream, ++video_chunks_);
  return following != nullptr && packet_->pos > following->pos;
}

// For a file that is cut just between two packets.
bool Container::ends_early() {
  if (kind_ == Kind::mp4) {
    for (AVStream* stream : chosen_) {
      for (int entry = ffmpeg().avformat_index_get_entries_count(stream); entry-- > 0;) {
        const AVIndexEntry& listed = *ffmpeg().avformat_index_get_entry(stream, entry);
        if (listed.pos > file_.size() - listed.size) return true;
      }
    }
    return lacks_fragments();
  }
  if (kind_ == Kind::transport && last_position_ >= 0)
    return (file_.size() - last_position_) % cell_bytes() != 0;
  if (kind_ != Kind::avi) return false;
  std::uint32_t stated = 0;  // A file that was written to a pipe states 0, or the most.
  file_.bytes_at(4, sizeof(stated)).copy(reinterpret_cast<char*>(&stated), sizeof(stated));
  return stated != UINT32_MAX && stated > file_.size();
}

// An MP4 is a row of boxes, each a size and a name. A `moof` heads a fragment, and a `sidx` lists
// the sizes of those that follow it. See ISO/IEC 14496-12.
bool Container::lacks_fragments() {
  const auto number = [this](std::int64_t offset, std::int64_t bytes) {
    std::int64_t value = 0;
    for (const char byte : file_.bytes_at(offset, bytes))
      value = std::min(value, std::int64_t{1} << 48) << 8 | static_cast<std::uint8_t>(byte);
    return value;
  };
  for (std::int64_t box = 0; box + 8 <= file_.size();) {
    const std::int64_t size = number(box, 4) == 1 ? number(box + 8, 8) : number(box, 4);
    const std::string name = file_.bytes_at(box + 4, 4);
    if (size < 8) break;
    std::int64_t end = box + size;
    if (name == "sidx") {
      const std::int64_t width = number(box + 8, 1) == 0 ? 4 : 8;
      end += number(box + 20 + width, width);
      for (std::int64_t entry = box + 24 + 2 * width;
           entry + 12 <= std::min(box + size, file_.size()); entry += 12)
        end += number(entry, 4) & INT32_MAX;
    }
    if ((name == "sidx" || name == "moof") && end > file_.size()) return true;
    box += size;
  }
  return false;
}

std::int64_t Container::cell_bytes() const {
  std::int64_t bytes = 0;
  ffmpeg().av_opt_get_int(format_->priv_data, "ts_packetsize", 0, &bytes);
  return std::max<std::int64_t>(bytes, 188);
}

Framing Container::framing_of(const AVStream& stream) const {
  return kind_ == Kind::transport ? Framing{cell_bytes(), stream.id} : Framing();
}

int Container::read(void* handle, std::uint8_t* into, int wanted) {
  Container& self = *static_cast<Container*>(handle);
  try {
    if (self.position_ >= self.file_.size()) return AVERROR_EOF;
    const std::string bytes = self.file_.bytes_at(self.position_, wanted);
    self.position_ += std::ssize(bytes);
    self.allowance_bytes_ -= std::ssize(bytes);
    if (self.allowance_bytes_ < 0) throw SampleError("its packets overlap again and again");
    return static_cast<int>(bytes.copy(reinterpret_cast<char*>(into), bytes.size()));
  } catch (...) {
    self.failure_ = std::current_exception();
    return AVERROR_EXIT;
  }
}

std::int64_t Container::seek(void* handle, std::int64_t offset, int whence) {
  Container& self = *static_cast<Container*>(handle);
  if (whence == AVSEEK_SIZE) return self.file_.size();
  if (whence != SEEK_SET || offset < 0) return AVERROR(EINVAL);
  return self.position_ = offset;
}

void Container::rethrow() {
  if (failure_) std::rethrow_exception(failure_);
}

std::int64_t time_of(std::int64_t ticks, const AVStream& stream) {
  constexpr std::int64_t kLatest = std::int64_t{1} << 52;
  return std::clamp(ffmpeg().av_rescale_q(ticks, stream.time_base, {1, kSecond}), -kLatest,
                    kLatest);
}

}  // namespace headrace::video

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
constexpr std::int64_t kLeastBlockBytes = 128 << 10;
// Tracks may lie far apart, and a packet is looked for behind FFmpeg's place.
constexpr std::size_t kKeptBlocks = 4;
// In the order of Container::Kind.
constexpr std::array<std::string_view, 7> kDemuxers = {
    "mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm", "avi", "mpegts", "mp3", "aac", "wav"};
constexpr const char* kCutShort = "the file is truncated";

}  // namespace

// A file that makes FFmpeg read it over and over is refused before it can take long.
Container::Container(const ByteSource& source)
    : source_(source), allowance_bytes_(64 * source.size + (64 << 20)) {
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
  for (AVStream* stream : std::span(format->streams, format->nb_streams))
    stream->discard = AVDISCARD_ALL;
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

// For a file that is cut just between two packets.
bool Container::ends_early() {
  if (kind_ == Kind::mp4) {
    for (AVStream* stream : chosen_) {
      for (int entry = ffmpeg().avformat_index_get_entries_count(stream); entry-- > 0;) {
        const AVIndexEntry& listed = *ffmpeg().avformat_index_get_entry(stream, entry);
        if (listed.pos > source_.size - listed.size) return true;
      }
    }
  }
  if (kind_ == Kind::transport && last_position_ >= 0)
    return (source_.size - last_position_) % cell_bytes() != 0;
  if (kind_ != Kind::avi) return false;
  std::uint32_t stated = 0;  // A file that was written to a pipe states 0, or the most.
  bytes_at(4, sizeof(stated)).copy(reinterpret_cast<char*>(&stated), sizeof(stated));
  return stated != UINT32_MAX && stated > source_.size;
}

std::int64_t Container::cell_bytes() const {
  std::int64_t bytes = 0;
  ffmpeg().av_opt_get_int(format_->priv_data, "ts_packetsize", 0, &bytes);
  return std::max<std::int64_t>(bytes, 188);
}

Framing Container::framing_of(const AVStream& stream) const {
  return kind_ == Kind::transport ? Framing{cell_bytes(), stream.id} : Framing();
}

// Looks in the payload from `offset` on, after its first `skipped` bytes.
std::optional<PacketPlace> Container::search(std::string_view bytes, const Framing& framing,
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
PacketPlace Container::locate(const AVPacket& packet, const Framing& framing,
                              const PacketPlace& previous) {
  const std::string_view bytes = bytes_of(packet);
  // In a camera's MPEG-TS, four bytes of time come before each cell.
  const std::int64_t stamp_bytes = framing.cell_bytes == 192 ? 4 : 0;
  std::optional<PacketPlace> place;
  if (packet.pos >= 0) place = search(bytes, framing, packet.pos + stamp_bytes, 0);
  if (!place && previous.stored.size > 0)
    place = search(bytes, framing, previous.stored.offset, previous.skipped + previous.size);
  return place ? *place : PacketPlace{.copy = std::string(bytes)};
}

std::string Container::bytes_at(std::int64_t offset, std::int64_t size) {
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

int Container::read(void* handle, std::uint8_t* into, int wanted) {
  Container& self = *static_cast<Container*>(handle);
  try {
    if (self.position_ >= self.source_.size) return AVERROR_EOF;
    const std::string bytes = self.bytes_at(self.position_, wanted);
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
  if (whence == AVSEEK_SIZE) return self.source_.size;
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

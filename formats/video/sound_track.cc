#include "formats/video/sound_track.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "formats/audio/mpeg_frames.h"
#include "formats/video/container.h"

namespace headrace::video {
namespace {

using Kind = Container::Kind;

// FFmpeg gives the samples that an encoder has added at the start of a packet, and at its end.
std::array<std::uint32_t, 2> padding_of(const AVPacket& packet) {
  std::array<std::uint32_t, 2> padding{};
  std::size_t size = 0;
  const std::uint8_t* given =
      ffmpeg().av_packet_get_side_data(&packet, AV_PKT_DATA_SKIP_SAMPLES, &size);
  if (given != nullptr && size >= sizeof(padding))
    std::memcpy(padding.data(), given, sizeof(padding));
  return padding;
}

// Times never fall, so that they can be searched.
SoundPacket timed_packet(const AVStream& stream, const AVPacket& packet, const SoundTrack& track) {
  const std::int64_t before = track.packets.empty() ? INT64_MIN : track.packets.back().time;
  const std::int64_t time = packet.pts != AV_NOPTS_VALUE ? time_of(packet.pts, stream)
                                                         : (track.packets.empty() ? 0 : before);
  return {.time = std::max(time, before), .padding = padding_of(packet)[1]};
}

std::int64_t samples_in(std::int64_t time, std::int64_t rate) {
  const double samples = static_cast<double>(time) * static_cast<double>(rate) / kSecond;
  return std::llround(std::clamp(samples, -1e15, 1e15));
}

template <typename T>
void copy_samples(const AVFrame& frame, bool is_planar, std::int64_t first, std::span<float> into) {
  const int channels = frame.ch_layout.nb_channels;
  // Whole numbers are scaled as libsndfile does it, which for up to 24 bits is exact.
  constexpr float kScale = std::is_integral_v<T> ? 1.0F / (1LL << (8 * sizeof(T) - 1)) : 1;
  constexpr float kZero = std::is_unsigned_v<T> ? 128 : 0;
  const std::int64_t count = std::ssize(into) / channels;
  for (int channel = 0; channel < channels; ++channel) {
    const T* from = reinterpret_cast<const T*>(frame.extended_data[is_planar ? channel : 0]);
    const std::int64_t step = is_planar ? 1 : channels;
    from += first * step + (is_planar ? 0 : channel);
    for (std::int64_t index = 0; index < count; ++index)
      into[index * channels + channel] = (static_cast<float>(from[index * step]) - kZero) * kScale;
  }
}

// Gathers the samples of a stretch as the decoder gives them.
class Gatherer {
 public:
  Gatherer(const SoundTrack& track, const Stretch& stretch, BufferPool& pool)
      : track_(track), stretch_(stretch), pool_(pool) {}

  void add(const AVFrame& frame) {
    const std::int64_t nth = std::clamp<std::int64_t>(frame.pts, 0, std::ssize(track_.packets) - 1);
    if (sound_.rate == 0) {
      start(frame.sample_rate, frame.ch_layout.nb_channels);
      position_ = position_of(nth, frame.nb_samples);
    }
    if (frame.sample_rate != sound_.rate || frame.ch_layout.nb_channels != sound_.channels)
      throw SampleError("its rate or its channels change on the way");
    const std::int64_t count =
        frame.nb_samples - std::min<std::int64_t>(track_.packets[nth].padding, frame.nb_samples);
    const std::int64_t first = std::max(position_, begin_);
    const std::int64_t end = std::min(position_ + count, end_);
    if (first < end) {
      if (stretch_.pads) sound_.extend(first - begin_ - sound_.frames(), pool_);
      copy(frame, first - position_, sound_.extend(end - first, pool_));
    }
    position_ += count;
  }

  Sound finish() {
    if (sound_.rate == 0) start(track_.codec.rate, track_.codec.channels);
    if (stretch_.pads) sound_.extend(end_ - begin_ - sound_.frames(), pool_);
    return std::move(sound_);
  }

 private:
  void start(std::int64_t rate, std::int64_t channels) {
    if (rate <= 0 || channels <= 0) throw SampleError("it holds no sound");
    sound_.rate = rate;
    sound_.channels = channels;
    begin_ = samples_in(stretch_.begin, rate);
    if (stretch_.duration) end_ = begin_ + samples_in(*stretch_.duration, rate);
  }

  // Matroska rounds times to milliseconds. Where packets are all as long, counting them is exact.
  std::int64_t position_of(std::int64_t nth, std::int64_t length) const {
    const std::int64_t stamped = samples_in(track_.packets[nth].time, sound_.rate);
    const std::int64_t counted =
        samples_in(track_.start_time, sound_.rate) + (track_.first_packet + nth) * length;
    return std::abs(counted - stamped) <= sound_.rate / 500 ? counted : stamped;
  }

  static void copy(const AVFrame& frame, std::int64_t first, std::span<float> into) {
    const bool is_planar = frame.format >= AV_SAMPLE_FMT_U8P;
    switch (frame.format - (is_planar ? AV_SAMPLE_FMT_U8P : 0)) {
      case AV_SAMPLE_FMT_U8:
        return copy_samples<std::uint8_t>(frame, is_planar, first, into);
      case AV_SAMPLE_FMT_S16:
        return copy_samples<std::int16_t>(frame, is_planar, first, into);
      case AV_SAMPLE_FMT_S32:
        return copy_samples<std::int32_t>(frame, is_planar, first, into);
      case AV_SAMPLE_FMT_FLT:
        return copy_samples<float>(frame, is_planar, first, into);
      default:
        throw SampleError("its samples are of a type that is not supported");
    }
  }

  const SoundTrack& track_;
  Stretch stretch_;
  BufferPool& pool_;
  Sound sound_;
  // In samples of one channel.
  std::int64_t begin_ = 0;
  std::int64_t end_ = INT64_MAX;
  std::int64_t position_ = 0;
};

struct WholeTrack {
  SoundTrack track{};
  std::int64_t duration = 0;
};

// Its time 0 is its first true sample.
WholeTrack read_track(Container& container, std::string_view file) {
  container.open();
  const AVStream* stream = container.choose(AVMEDIA_TYPE_AUDIO);
  if (stream == nullptr) throw SampleError("it has no sound track");
  const bool is_mp3 = container.kind() == Kind::mp3 || container.kind() == Kind::wav;
  auto [track, duration] = WholeTrack();
  std::int64_t skipped = stream->codecpar->initial_padding;
  std::int64_t rate = std::max(stream->codecpar->sample_rate, 1);
  if (stream->codecpar->codec_id == AV_CODEC_ID_OPUS) rate = 48'000;
  const auto time_for = [&](std::int64_t samples) { return (samples * kSecond + rate / 2) / rate; };
  std::int64_t counted = 0;
  bool ends_in_part = false;
  while (const AVPacket* packet = container.next()) {
    SoundPacket next = timed_packet(*stream, *packet, track);
    std::string_view bytes = bytes_of(*packet);
    if (is_mp3 || container.kind() == Kind::adts) {
      // These files have no times, and FFmpeg's are put off by junk.
      const MpegFrame frame = is_mp3 ? find_mp3_frame(bytes) : find_adts_frame(bytes);
      if (frame.bytes.empty()) continue;
      bytes = frame.bytes;
      ends_in_part = frame.is_partial;
      rate = frame.rate;
      next.time = time_for(counted);
      duration = time_for(counted += frame.samples);
    } else {
      duration = next.time + time_of(packet->duration, *stream);
    }
    if (track.packets.empty() && padding_of(*packet)[0] > 0) skipped = padding_of(*packet)[0];
    next.place.copy = bytes;
    track.packets.push_back(std::move(next));
  }
  if (!container.damage().empty()) throw SampleError(container.damage());
  if (ends_in_part || (is_mp3 && lacks_stated_frames(file, std::ssize(track.packets))))
    throw SampleError("the file is truncated");
  if (track.packets.empty()) throw SampleError("it holds no sound");
  // FFmpeg puts the padding where the header says that the sound ends, even if it goes on.
  if (is_mp3 && track.packets.back().padding == 0) {
    for (SoundPacket& packet : track.packets) packet.padding = 0;
  }
  track.codec = codec_of(*stream);
  track.start_time = track.packets.front().time;
  const std::int64_t origin = track.start_time + time_for(std::max<std::int64_t>(skipped, 0));
  duration -= origin;
  for (const SoundPacket& packet : track.packets) duration -= time_for(packet.padding);
  shift_sound(track, origin);
  return {std::move(track), duration};
}

}  // namespace

void add_sound_packet(Container& container, const AVStream& stream, const AVPacket& packet,
                      SoundTrack& track) {
  SoundPacket found = timed_packet(stream, packet, track);
  if (track.packets.empty()) {
    track.codec = codec_of(stream);
    track.framing = container.framing_of(stream);
    track.start_time = found.time;
  }
  found.place = container.locate(
      packet, track.framing, track.packets.empty() ? PacketPlace() : track.packets.back().place);
  track.packets.push_back(std::move(found));
}

void shift_sound(SoundTrack& track, std::int64_t origin) {
  track.start_time -= origin;
  for (SoundPacket& packet : track.packets) packet.time -= origin;
}

Sound decode_track(const SoundTrack& track, const Stretch& stretch, BufferPool& pool) {
  const Ffmpeg& av = ffmpeg();
  const Owned<AVCodecContext> decoder = make_decoder(track.codec, AVMEDIA_TYPE_AUDIO);
  decoder->flags2 |= AV_CODEC_FLAG2_SKIP_MANUAL;
  open_decoder(*decoder);
  Gatherer gatherer(track, stretch, pool);
  const Owned<AVFrame> frame(allocated(av.av_frame_alloc()));
  const std::int64_t count = std::ssize(track.packets);
  for (std::int64_t nth = 0; nth <= count && count > 0; ++nth) {
    const Complaints complaints;
    int code = nth < count ? send_packet(*decoder, track.packets[nth].place.copy, nth)
                           : av.avcodec_send_packet(decoder.get(), nullptr);
    while (code >= 0 && (code = av.avcodec_receive_frame(decoder.get(), frame.get())) >= 0)
      gatherer.add(*frame);
    if (code == AVERROR(EAGAIN) || code == AVERROR_EOF) continue;
    const std::int64_t time =
        std::max<std::int64_t>(track.packets[std::min(nth, count - 1)].time, 0);
    throw SampleError(fmt::format("the sound is damaged at {:.2f} s: {}",
                                  static_cast<double>(time) / kSecond, complaints.reason(code)));
  }
  return gatherer.finish();
}

std::optional<Sound> decode_sound_in(std::string_view file, const SoundWindow& window,
                                     BufferPool& pool) {
  const ByteSource source = ByteSource::of(file);
  Container container(source);
  if (container.kind() == Kind::other) return std::nullopt;
  const auto [track, length] = read_track(container, file);
  if (window.is_whole()) return decode_track(track, {}, pool);
  Stretch stretch{.begin = window.begin(length, kSecond)};
  if (window.duration) stretch.duration = std::llround(*window.duration * kSecond);
  const std::int64_t end = stretch.duration ? stretch.begin + *stretch.duration : INT64_MAX;
  return decode_track(track.part(stretch.begin, end), stretch, pool);
}

}  // namespace headrace::video

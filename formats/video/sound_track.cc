#include "formats/video/sound_track.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "formats/audio/mpeg_frames.h"
#include "formats/video/container.h"
#include "formats/video/sound_scan.h"

namespace headrace::video {
namespace {

using Kind = Container::Kind;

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
    // The first packet of Vorbis only primes the decoder, but newer FFmpegs give a frame for it.
    if (nth == 0 && track_.codec.name == "vorbis") return;
    if (sound_.rate == 0) start(frame.sample_rate, frame.ch_layout.nb_channels);
    if (frame.sample_rate != sound_.rate || frame.ch_layout.nb_channels != sound_.channels)
      throw SampleError("its rate or its channels change on the way");
    const std::int64_t count =
        frame.nb_samples - std::min<std::int64_t>(track_.packets[nth].padding, frame.nb_samples);
    // Times are rounded, so only a larger difference is a gap or an overlap.
    const std::int64_t stated = samples_in(track_.packets[nth].time, sound_.rate);
    if (!has_position_ || (stretch_.pads && std::abs(stated - position_) > 2)) position_ = stated;
    has_position_ = true;
    const std::int64_t first = std::max(position_, begin_ + sound_.frames());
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
  bool has_position_ = false;
};

SoundTrack read_track(Container& container, std::string_view file, std::int64_t& duration) {
  container.open();
  const AVStream* stream = container.choose(AVMEDIA_TYPE_AUDIO);
  if (stream == nullptr) throw SampleError("it has no sound track");
  const bool is_mp3 = container.kind() == Kind::mp3 || container.kind() == Kind::wav;
  SoundScan scan(*stream, container.framing_of(*stream));
  bool ends_in_part = false;
  while (const AVPacket* packet = container.next()) {
    MpegFrame frame{bytes_of(*packet)};
    if (is_mp3) frame = find_mp3_frame(frame.bytes);
    if (container.kind() == Kind::adts) frame = find_adts_frame(frame.bytes);
    if (frame.bytes.empty()) continue;
    ends_in_part = frame.is_partial;
    if (!ends_in_part) scan.add(*packet, frame.bytes, {.copy = std::string(frame.bytes)});
  }
  if (!container.damage().empty()) throw SampleError(container.damage());
  if (ends_in_part || (is_mp3 && lacks_stated_frames(file, scan.packet_count())))
    throw SampleError("the file is truncated");
  // FFmpeg puts the padding where an MP3's header says that the sound ends, even if it goes on.
  if (is_mp3) scan.trust_only_last_padding();
  return scan.take_unbroken(duration);
}

}  // namespace

Sound decode_track(const SoundTrack& track, const Stretch& stretch, BufferPool& pool) {
  const Ffmpeg& av = ffmpeg();
  const Owned<AVCodecContext> decoder = open_sound_decoder(track.codec);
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
  std::int64_t length = 0;
  const SoundTrack track = read_track(container, file, length);
  if (window.is_whole()) return decode_track(track, {}, pool);
  Stretch stretch{.begin = window.begin(length, kSecond)};
  if (window.duration) stretch.duration = std::llround(*window.duration * kSecond);
  const std::int64_t end = stretch.duration ? stretch.begin + *stretch.duration : INT64_MAX;
  return decode_track(track.part(stretch.begin, end), stretch, pool);
}

}  // namespace headrace::video

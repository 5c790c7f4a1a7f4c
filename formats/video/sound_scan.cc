#include "formats/video/sound_scan.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/error.h"
#include "formats/audio/ogg_timing.h"
#include "formats/video/container.h"

namespace headrace::video {
namespace {

constexpr std::int64_t kOpusRate = 48'000;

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

}  // namespace

const PacketPlace& SoundScan::last_place() const {
  static const PacketPlace none;
  return track_.packets.empty() ? none : track_.packets.back().place;
}

void SoundScan::begin(const AVPacket& packet) {
  track_.codec = codec_of(stream_);
  const Codec& codec = track_.codec;
  const std::int64_t stated = padding_of(packet)[0];
  skipped_ = stated > 0 ? stated : std::max(stream_.codecpar->initial_padding, 0);
  if (codec.name == "opus") {
    rate_ = kOpusRate;
    // Matroska counts in the rate of the encoder's input, so Opus's own header is asked.
    const auto byte = [&](std::size_t place) {
      return static_cast<std::uint8_t>(codec.setup[place]);
    };
    if ((stated == 0 || codec.rate != kOpusRate) && codec.setup.size() >= 12)
      skipped_ = byte(10) | byte(11) << 8;
  } else if (codec.name == "vorbis") {
    rate_ = codec.rate;
    const Complaints complaints;
    const Owned<AVCodecContext> padded = make_decoder(codec, AVMEDIA_TYPE_AUDIO);
    if (!codec.setup.empty())
      vorbis_.reset(ffmpeg().av_vorbis_parse_init(padded->extradata, padded->extradata_size));
    if (!vorbis_ || rate_ <= 0)
      throw SampleError("the header of its codec is damaged: " + complaints.reason(0));
  }
}

// Nothing for a packet at the start that cannot be decoded, as where MPEG-TS starts midway.
std::optional<std::int64_t> SoundScan::samples_of(std::string_view bytes) {
  const Ffmpeg& av = ffmpeg();
  if (track_.codec.name == "opus") return opus_samples(bytes);
  if (vorbis_) {
    const Complaints ignored;
    const int samples =
        av.av_vorbis_parse_frame(vorbis_.get(), reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                 static_cast<int>(bytes.size()));
    return stamps_.empty() ? 0 : std::max(samples, 0);  // The first only primes the decoder.
  }
  if (usual_samples_ == 0) {
    const Owned<AVCodecContext> decoder = open_sound_decoder(track_.codec);
    const Owned<AVFrame> frame(allocated(av.av_frame_alloc()));
    const Complaints complaints;
    int code = send_packet(*decoder, bytes, 0);
    if (code >= 0) code = av.avcodec_receive_frame(decoder.get(), frame.get());
    if (code < 0 || frame->sample_rate <= 0 || frame->nb_samples <= 0) {
      constexpr int kMostFailures = 32;
      const std::string reason = complaints.reason(code);
      if (++failures_ < kMostFailures && track_.framing.cell_bytes > 0) return std::nullopt;
      throw SampleError("the sound is damaged at its start: " + reason);
    }
    rate_ = frame->sample_rate;
    usual_samples_ = frame->nb_samples;
    usual_bytes_ = std::ssize(bytes);
  }
  return track_.codec.name.starts_with("pcm") ? usual_samples_ * std::ssize(bytes) / usual_bytes_
                                              : usual_samples_;
}

void SoundScan::add(const AVPacket& packet, std::string_view bytes, PacketPlace place) {
  if (stamps_.empty()) begin(packet);
  const std::optional<std::int64_t> samples = samples_of(bytes);
  if (!samples) return;
  std::int64_t padding = padding_of(packet)[1];
  if (track_.codec.name == "opus" && track_.codec.rate > 0)
    padding = padding * kOpusRate / track_.codec.rate;
  track_.packets.push_back({std::move(place), 0, std::min(padding, *samples)});
  stamps_.push_back({std::nullopt, *samples});
  if (packet.pts != AV_NOPTS_VALUE) stamps_.back().time = time_of(packet.pts, stream_);
}

void SoundScan::trust_only_last_padding() {
  if (track_.packets.empty() || track_.packets.back().padding > 0) return;
  for (SoundPacket& packet : track_.packets) packet.padding = 0;
}

std::int64_t SoundScan::time_for(std::int64_t samples) const {
  return std::llround(
      std::clamp(static_cast<double>(samples) * kSecond / static_cast<double>(rate_), -1e15, 1e15));
}

SoundTrack SoundScan::take_unbroken(std::int64_t& duration) {
  if (stamps_.empty()) throw SampleError("it holds no sound");
  std::int64_t counted = -skipped_;
  for (std::size_t nth = 0; SoundPacket & packet : track_.packets) {
    packet.time = time_for(counted);
    counted += stamps_[nth++].samples - packet.padding;
  }
  duration = time_for(counted);
  return std::move(track_);
}

SoundTrack SoundScan::take_in_step(std::span<const std::int64_t> shifts) {
  constexpr std::int64_t kToleranceTime = kSecond / 30;
  if (stamps_.empty()) return {};
  std::size_t jumps = 0;
  std::int64_t last_stamp = INT64_MIN;
  // Samples are counted from the last time that was taken from the container.
  std::int64_t anchor = 0;
  std::int64_t counted = 0;
  for (std::size_t nth = 0; nth < stamps_.size(); ++nth) {
    const Stamp& stamp = stamps_[nth];
    if (stamp.time && *stamp.time + kToleranceTime < std::exchange(last_stamp, *stamp.time))
      ++jumps;
    if (stamp.time && jumps < shifts.size()) {
      const std::int64_t stated = *stamp.time + shifts[jumps];
      if (nth == 0 || std::abs(stated - anchor - time_for(counted)) > kToleranceTime) {
        // Times never fall, so that they can be searched.
        anchor = nth == 0 ? stated : std::max(stated, track_.packets[nth - 1].time);
        counted = 0;
      }
    }
    track_.packets[nth].time = anchor + time_for(counted);
    counted += stamp.samples - track_.packets[nth].padding;
  }
  return std::move(track_);
}

}  // namespace headrace::video

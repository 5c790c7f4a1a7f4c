#pragma once

#include <optional>
#include <span>
#include <vector>

#include "formats/video/ffmpeg.h"

namespace headrace::video {

// Gathers the packets of a track of sound, and times them by counting their samples. A container's
// own times are rounded, and in MPEG-TS most packets have none.
class SoundScan {
 public:
  SoundScan(const AVStream& stream, Framing framing)
      : stream_(stream), track_{.framing = framing} {}

  const PacketPlace& last_place() const;
  std::int64_t packet_count() const { return std::ssize(stamps_); }
  // `bytes` are the packet's, without any junk.
  void add(const AVPacket& packet, std::string_view bytes, PacketPlace place);
  // Forgets all padding, unless some is in the last packet.
  void trust_only_last_padding();

  // For sound on its own, which has no gaps. Its time 0 is its first true sample. `duration` gets
  // its end.
  SoundTrack take_unbroken(std::int64_t& duration);
  // For the sound of a video, which follows the container where that has a gap. The nth of `shifts`
  // is added to the times after they have jumped back n times, as they do in joined recordings.
  SoundTrack take_in_step(std::span<const std::int64_t> shifts);

 private:
  struct Stamp {
    std::optional<std::int64_t> time;
    std::int64_t samples;
  };
  struct FreeVorbis {
    void operator()(AVVorbisParseContext* parser) const { ffmpeg().av_vorbis_parse_free(&parser); }
  };

  void begin(const AVPacket& packet);
  std::optional<std::int64_t> samples_of(std::string_view bytes);
  std::int64_t time_for(std::int64_t samples) const;

  const AVStream& stream_;  // Only `add` uses it.
  SoundTrack track_;
  std::vector<Stamp> stamps_;
  std::int64_t skipped_ = 0;  // The samples that the encoder has added at the start.
  std::int64_t rate_ = 0;
  std::unique_ptr<AVVorbisParseContext, FreeVorbis> vorbis_;
  // Of the first packet that decodes. In most codecs all are as long.
  std::int64_t usual_samples_ = 0;
  std::int64_t usual_bytes_ = 1;
  int failures_ = 0;
};

}  // namespace headrace::video

#pragma once

#include <optional>

#include "formats/audio/audio_decoder.h"
#include "formats/video/tracks.h"

struct AVPacket;
struct AVStream;

// Sound that FFmpeg decodes: MP3, AAC, and the tracks of videos.
namespace headrace::video {

class Container;

// Decodes MP3, AAC, or the sound in a container of videos. Nothing for a file of any other kind.
std::optional<Sound> decode_sound_in(std::string_view file, const SoundWindow& window,
                                     BufferPool& pool);

void add_sound_packet(Container& container, const AVStream& stream, const AVPacket& packet,
                      SoundTrack& track);
// Makes `origin` the time 0.
void shift_sound(SoundTrack& track, std::int64_t origin);

struct Stretch {
  std::int64_t begin = 0;
  std::optional<std::int64_t> duration{};  // Without one, it goes to the end.
  bool pads = false;                       // With silence, where the track does not reach.
};

// The packets must be copies.
Sound decode_track(const SoundTrack& track, const Stretch& stretch, BufferPool& pool);

}  // namespace headrace::video

#pragma once

#include <optional>

#include "formats/audio/audio_decoder.h"
#include "formats/video/tracks.h"

// Sound that FFmpeg decodes: MP3, AAC, and the tracks of videos.
namespace headrace::video {

// Decodes MP3, AAC, or the sound in a container of videos. Nothing for a file of any other kind.
std::optional<Sound> decode_sound_in(std::string_view file, const SoundWindow& window,
                                     BufferPool& pool);

struct Stretch {
  std::int64_t begin = 0;
  std::optional<std::int64_t> duration{};  // Without one, it goes to the end.
  bool pads = false;                       // With silence, where the track does not reach.
};

// The packets must be copies.
Sound decode_track(const SoundTrack& track, const Stretch& stretch, BufferPool& pool);

}  // namespace headrace::video

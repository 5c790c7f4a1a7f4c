#pragma once

#include <string>

#include "formats/records/archive_input.h"
#include "formats/video/tracks.h"

namespace headrace::video {

struct Scan {
  VideoIndex index{};
  // What is wrong after its frames, or nothing. Later frames cannot be numbered, so they are lost.
  std::string damage{};
};

// Reads all packets of an MP4, MOV, Matroska, WebM, AVI or MPEG-TS file. If their times cannot be
// trusted to number the frames, it also decodes them. There is at least one frame.
Scan scan_video(const ByteSource& source, bool with_sound);

}  // namespace headrace::video

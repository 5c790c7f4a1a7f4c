#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/video/ffmpeg.h"

namespace headrace::video {

// Reads the headers in a video's packets, to learn where decoding can start and what it can skip.
// Containers are not asked, since they also call frames key frames that decode only in part.
class BitstreamSurvey {
 public:
  explicit BitstreamSurvey(Codec codec);

  // Call it for each packet in turn.
  VideoPacket add(const AVPacket& packet);
  // Corrects what only later packets could tell, and returns the codec with its headers.
  Codec finish(std::vector<VideoPacket>& packets) const;

  // False if some packets give no frame, or several.
  bool has_frame_per_packet() const { return has_frame_per_packet_; }
  bool has_b_frames() const { return has_b_frames_; }

 private:
  void read_units(std::string_view bytes, VideoPacket& packet);
  void read_mpeg(std::string_view bytes, VideoPacket& packet);

  Codec codec_;
  Owned<AVCodecContext> context_;       // The parser needs one. It is never opened.
  Owned<AVCodecParserContext> parser_;  // Null for MJPEG.
  int length_bytes_ = 0;                // Before each NAL unit, or 0 if it has a start code.
  bool has_new_headers_ = false;        // Some packet has had headers that are not the setup's.
  std::vector<int> layers_;             // Of each packet of HEVC.
  bool has_frame_per_packet_ = true;
  bool has_b_frames_ = false;
  bool is_packed_ = false;  // As DivX and Xvid do, a B-frame shares the packet before it.
  bool is_first_ = true;
};

}  // namespace headrace::video

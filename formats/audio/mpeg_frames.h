#pragma once

#include <cstdint>
#include <string_view>

// MP3 and AAC files are bare rows of frames. FFmpeg splits them, but leaves tags and other junk
// attached, and decodes half a frame without a word.
namespace headrace {

struct MpegFrame {
  std::string_view bytes{};  // Empty if there is only junk.
  bool is_partial = false;
};

// The frame in one of FFmpeg's packets.
MpegFrame find_mp3_frame(std::string_view packet);
MpegFrame find_adts_frame(std::string_view packet);

// True if an MP3's Xing header states more frames than it has, and more bytes too. If only one of
// the two is off, it is the header that is wrong. `file` must start at its first frame.
bool lacks_stated_frames(std::string_view file, std::int64_t frames);

// Without the ID3v2 tags at its start, and the zeros that some leave before an MP3's first frame.
std::string_view without_tags(std::string_view file);

}  // namespace headrace

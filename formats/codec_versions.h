#pragma once

#include <string>
#include <vector>

namespace headrace {

// The name and version of each library that decodes or encodes.
std::vector<std::string> codec_versions();

// Loads FFmpeg. Throws MachineError if it is not installed, or lacks a decoder.
void expect_ffmpeg_decoders();

}  // namespace headrace

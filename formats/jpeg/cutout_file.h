#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "formats/image/image_decoder.h"

// A window of a JPEG that still knows its place in the whole image. It passes from a node to a GPU
// in place of the file, and is never stored.
namespace headrace {

std::string write_cutout_file(const JpegCutout& window, Extent whole, int orientation);

bool is_cutout_file(std::string_view file);
// It has the whole image's extent, but throws SampleError if asked for pixels that it lacks.
std::unique_ptr<ImageDecoder> open_cutout_file(std::span<const std::uint8_t> file,
                                               const DecodeOptions& options);

}  // namespace headrace

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "formats/image/image_decoder.h"

// Packs a cutout together with its place in the whole image, and that image's size and orientation.
// A node sends this in place of the whole file to a client that decodes on a GPU. It is never
// stored.
namespace headrace {

std::string write_cutout_file(const JpegCutout& cutout, Extent whole, int orientation);

bool is_cutout_file(std::string_view file);
// The decoder reports the whole image's extent, so that later operators choose the same window as
// they would in the whole file. It throws SampleError if asked for pixels outside the cutout.
std::unique_ptr<ImageDecoder> open_cutout_file(std::span<const std::uint8_t> file,
                                               const DecodeOptions& options);

}  // namespace headrace

#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "core/limits.h"
#include "operators/image/recipe.h"

namespace headrace {

struct DecodeOptions {
  bool strict = false;
  std::int64_t max_pixels = limits::kImagePixels;
};

// An image as it is stored.
class ImageDecoder : public ImageSource {
 public:
  // The EXIF block from its TIFF header on, or nothing.
  virtual std::span<const std::uint8_t> exif() const = 0;
  // True if any JPEG decoder gives about the same picture: Huffman-coded grey or YCbCr.
  virtual bool is_plain_jpeg() const { return false; }
};

// Reads the header of a JPEG or PNG file, which must outlive the result. Pixels are uint8 RGB.
// This and the decoder's `read` throw SampleError.
std::unique_ptr<ImageDecoder> open_image(std::span<const std::uint8_t> file,
                                         const DecodeOptions& options);

// The image, turned as its EXIF orientation says.
std::unique_ptr<ImageSource> upright(std::unique_ptr<ImageDecoder> decoder);

std::unique_ptr<ImageDecoder> open_jpeg(std::span<const std::uint8_t> file,
                                        const DecodeOptions& options);
std::unique_ptr<ImageDecoder> open_png(std::span<const std::uint8_t> file);

}  // namespace headrace

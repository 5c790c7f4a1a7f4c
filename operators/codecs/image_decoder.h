#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "core/limits.h"
#include "operators/image/recipe.h"

namespace headrace {

enum class PixelKind : std::uint8_t { rgb, gray, indices };

struct DecodeOptions {
  bool strict = false;
  std::int64_t max_pixels = limits::kImagePixels;
  PixelKind kind = PixelKind::rgb;
  DType dtype = DType::uint8;  // Or uint16.
};

// An image as it is stored.
class ImageDecoder : public ImageSource {
 public:
  virtual DType dtype() const = 0;
  // As EXIF counts, from 1 for upright to 8.
  virtual int orientation() const { return 1; }
  // True if any JPEG decoder gives about the same picture: Huffman-coded grey or YCbCr.
  virtual bool is_plain_jpeg() const { return false; }
};

// Reads the header of a file, which must outlive the result.
// This and the decoder's `read` throw SampleError.
std::unique_ptr<ImageDecoder> open_image(std::span<const std::uint8_t> file,
                                         const DecodeOptions& options);

// The image, turned as its EXIF orientation says.
std::unique_ptr<ImageSource> upright(std::unique_ptr<ImageDecoder> decoder);

}  // namespace headrace

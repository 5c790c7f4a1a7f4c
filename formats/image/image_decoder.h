#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "core/limits.h"
#include "kernels/image/recipe.h"

namespace headrace {

class Counters;
class CropIndexCache;

enum class PixelKind : std::uint8_t { rgb, gray, indices };

struct DecodeOptions {
  bool strict = false;
  std::int64_t max_pixels = limits::kImagePixels;
  PixelKind kind = PixelKind::rgb;
  DType dtype = DType::uint8;  // Or uint16.
  // If positive, a JPEG is halved up to three times while its shorter side stays this long.
  std::int64_t downscale_to = 0;

  // These change no pixel.
  CropIndexCache* crop_indexes = nullptr;
  Counters* counters = nullptr;  // Of the indexes that are built and used. May be null.
  bool builds_index = false;     // If there is none.
  bool libjpeg_only = false;     // As a measure for tests and benchmarks.
};

// A JPEG file of all or part of an image. Its pixels next to a cut may differ from the image's.
struct JpegCutout {
  std::span<const std::uint8_t> file{};
  Region covers{};
  Buffer owner{};  // Null if `file` lies in the file that was opened.
};

// An image as it is stored.
class ImageDecoder : public ImageSource {
 public:
  virtual DType dtype() const = 0;
  // As EXIF counts, from 1 for upright to 8.
  virtual int orientation() const { return 1; }
  // The smallest JPEG at hand that holds `wanted`, if any JPEG decoder would give about the same
  // picture as this one: Huffman-coded grey or YCbCr.
  virtual std::optional<JpegCutout> as_plain_jpeg(Region /*wanted*/, BufferPool& /*pool*/) {
    return std::nullopt;
  }
};

// Reads the header of a file, which must outlive the result.
// This and the decoder's `read` throw SampleError.
std::unique_ptr<ImageDecoder> open_image(std::span<const std::uint8_t> file,
                                         const DecodeOptions& options);

Extent upright_extent(Extent stored, int orientation);
// The region as it is stored, of one in the image that `orientation` makes upright.
Region stored_region(Region region, Extent upright, int orientation);

// The image, turned as its EXIF orientation says.
std::unique_ptr<ImageSource> upright(std::unique_ptr<ImageDecoder> decoder);

}  // namespace headrace

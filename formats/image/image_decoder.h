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
  // If positive, a JPEG is halved up to three times, as long as its shorter side stays at least
  // this long.
  std::int64_t downscale_to = 0;

  // The remaining options do not change any pixel.
  CropIndexCache* crop_indexes = nullptr;
  Counters* counters = nullptr;  // Counts the indexes that are built and used. May be null.
  bool builds_index = false;     // Whether to build a crop index if the file has none.
  bool libjpeg_only = false;     // Turns off our Huffman decoder, as a baseline for tests.
};

// A JPEG file that holds the region `covers` of an image, which may be all of it. Pixels next to a
// cut edge may differ from the image's, since chroma upsampling lacks their neighbours.
struct JpegCutout {
  std::span<const std::uint8_t> file{};
  Region covers{};
  Buffer owner{};  // Owns `file`. It is null if `file` points into the file that was opened.
};

// An image as it is stored, before its orientation is applied.
class ImageDecoder : public ImageSource {
 public:
  virtual DType dtype() const = 0;
  // The EXIF orientation, from 1 for upright to 8.
  virtual int orientation() const { return 1; }
  // Returns a JPEG that holds `wanted`, for another decoder such as a GPU's. It is a cutout if one
  // can be made, and otherwise the whole file. It returns nothing unless any decoder would give
  // about the same picture as this one, which takes a Huffman-coded grey or YCbCr JPEG.
  virtual std::optional<JpegCutout> as_plain_jpeg(Region /*wanted*/, BufferPool& /*pool*/) {
    return std::nullopt;
  }
};

// Reads the header of a file, which must outlive the result.
// This and the decoder's `read` throw SampleError.
std::unique_ptr<ImageDecoder> open_image(std::span<const std::uint8_t> file,
                                         const DecodeOptions& options);

Extent upright_extent(Extent stored, int orientation);
// Maps a region of the upright image, whose size is `upright`, to the stored image.
Region stored_region(Region region, Extent upright, int orientation);

// The image, turned as its EXIF orientation says.
std::unique_ptr<ImageSource> upright(std::unique_ptr<ImageDecoder> decoder);

}  // namespace headrace

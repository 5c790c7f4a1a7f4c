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
namespace jpeg {
class BaselineFile;
}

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
  Counters* counters = nullptr;  // Counts how JPEGs are decoded. May be null.
  bool libjpeg_only = false;     // Turns off our JPEG decoder, as a baseline for tests.
};

// A JPEG file that holds the region `covers` of an image, which may be all of it. Pixels next to a
// cut edge may differ from the image's, since chroma upsampling lacks their neighbours.
struct JpegCutout {
  std::span<const std::uint8_t> file{};
  Region covers{};
  Buffer owner{};  // Owns `file`. It is null if `file` points into the file that was opened.
};

// A region of a JPEG that our own decoders may read. The ImageDecoder owns the file.
struct BaselineRegion {
  jpeg::BaselineFile* file = nullptr;
  Region region{};  // In that file.
};

// An image as it is stored, before its orientation is applied.
class ImageDecoder : public ImageSource {
 public:
  virtual DType dtype() const = 0;
  // The EXIF orientation, from 1 for upright to 8.
  virtual int orientation() const { return 1; }
  // Says where `wanted` lies, if its pixels are just what our own JPEG decoders give. A GPU can
  // then make them. If that fails, `read` may still be called.
  virtual std::optional<BaselineRegion> as_baseline(Region /*wanted*/) { return std::nullopt; }
  // Returns a JPEG that holds `wanted`, for another decoder such as nvJPEG. It is a cutout if one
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

#include "operators/codecs/image_decoder.h"

#include <fmt/format.h>

#include <string_view>
#include <utility>

#include "core/error.h"
#include "operators/codecs/file_decoder.h"

namespace headrace {
namespace {

// The stored image, transposed and then flipped as an EXIF orientation says.
class OrientedImage final : public ImageSource {
 public:
  OrientedImage(std::unique_ptr<ImageSource> stored, int orientation)
      : stored_(std::move(stored)),
        transposed_(orientation >= 5),
        flip_x_(orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7),
        flip_y_(orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8) {}

  Extent extent() const override {
    Extent extent = stored_->extent();
    if (transposed_) std::swap(extent.width, extent.height);
    return extent;
  }

  ImageView read(Region region, BufferPool& pool) override {
    if (flip_x_) region.x = extent().width - region.x - region.width;
    if (flip_y_) region.y = extent().height - region.y - region.height;
    if (transposed_) region = {region.y, region.x, region.height, region.width};
    const ImageView view = stored_->read(region, pool);
    return (transposed_ ? view.transposed() : view).flipped(flip_x_, flip_y_);
  }

 private:
  std::unique_ptr<ImageSource> stored_;
  bool transposed_;
  bool flip_x_;
  bool flip_y_;
};

std::unique_ptr<FileDecoder> decoder_for(std::string_view file) {
  const auto starts = [&](auto... magic) { return (file.starts_with(magic) || ...); };
  if (starts("\xff\xd8")) return make_jpeg_decoder();
  if (starts("\x89PNG")) return make_png_decoder();
  if (starts("RIFF") && file.size() >= 12 && file.substr(8, 4) == "WEBP")
    return make_webp_decoder();
  if (starts("II*", "II+", std::string_view("MM\0", 3))) return make_tiff_decoder();
  if (starts("BM")) return make_bmp_decoder();
  if (starts("P2", "P3", "P5", "P6")) return make_pnm_decoder();
  if (file.empty()) throw SampleError("the file is empty");
  throw SampleError(fmt::format(
      "not a JPEG, PNG, WebP, TIFF, BMP or PPM image: it starts with {:?}", file.substr(0, 12)));
}

}  // namespace

std::unique_ptr<ImageDecoder> open_image(std::span<const std::uint8_t> file,
                                         const DecodeOptions& options) {
  std::unique_ptr<FileDecoder> decoder =
      decoder_for({reinterpret_cast<const char*>(file.data()), file.size()});
  decoder->open(file, options);
  return decoder;
}

std::unique_ptr<ImageSource> upright(std::unique_ptr<ImageDecoder> decoder) {
  const int orientation = decoder->orientation();
  if (orientation == 1) return decoder;
  return std::make_unique<OrientedImage>(std::move(decoder), orientation);
}

}  // namespace headrace

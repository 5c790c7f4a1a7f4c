#include "formats/image/image_decoder.h"

#include <fmt/format.h>

#include <string_view>
#include <utility>

#include "core/error.h"
#include "formats/image/file_decoder.h"
#include "formats/jpeg/cutout_file.h"

namespace headrace {
namespace {

// To make an image upright, it is transposed and then flipped.
struct Turn {
  explicit Turn(int orientation)
      : transposed(orientation >= 5),
        flip_x(orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7),
        flip_y(orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8) {}

  bool transposed;
  bool flip_x;
  bool flip_y;
};

class OrientedImage final : public ImageSource {
 public:
  OrientedImage(std::unique_ptr<ImageSource> stored, int orientation)
      : stored_(std::move(stored)), orientation_(orientation) {}

  Extent extent() const override { return upright_extent(stored_->extent(), orientation_); }

  ImageView read(Region region, BufferPool& pool) override {
    const Turn turn(orientation_);
    const ImageView view = stored_->read(stored_region(region, extent(), orientation_), pool);
    return (turn.transposed ? view.transposed() : view).flipped(turn.flip_x, turn.flip_y);
  }

 private:
  std::unique_ptr<ImageSource> stored_;
  int orientation_;
};

std::unique_ptr<FileDecoder> decoder_for(std::string_view file) {
  const auto starts = [&](auto... magic) { return (file.starts_with(magic) || ...); };
  if (starts("\xff\xd8")) return make_jpeg_decoder();
  if (starts("\x89PNG")) return make_png_decoder();
  if (starts("RIFF") && file.size() >= 12 && file.substr(8, 4) == "WEBP")
    return make_webp_decoder();
  if (starts("II*", "II+", std::string_view("MM\0", 3))) return make_tiff_decoder();
  if (starts("GIF87a", "GIF89a")) return make_gif_decoder();
  if (starts("BM")) return make_bmp_decoder();
  if (starts("P1", "P2", "P3", "P4", "P5", "P6")) return make_pnm_decoder();
  if (file.empty()) throw SampleError("the file is empty");
  throw SampleError(
      fmt::format("not a JPEG, PNG, WebP, TIFF, GIF, BMP or PPM image: it starts with {:?}",
                  file.substr(0, 12)));
}

}  // namespace

std::unique_ptr<ImageDecoder> open_image(std::span<const std::uint8_t> file,
                                         const DecodeOptions& options) {
  const std::string_view bytes = as_text(file);
  if (is_cutout_file(bytes)) return open_cutout_file(file, options);
  std::unique_ptr<FileDecoder> decoder = decoder_for(bytes);
  decoder->open(file, options);
  return decoder;
}

Extent upright_extent(Extent stored, int orientation) {
  if (Turn(orientation).transposed) std::swap(stored.width, stored.height);
  return stored;
}

Region stored_region(Region region, Extent upright, int orientation) {
  const Turn turn(orientation);
  if (turn.flip_x) region.x = upright.width - region.x - region.width;
  if (turn.flip_y) region.y = upright.height - region.y - region.height;
  return turn.transposed ? Region{region.y, region.x, region.height, region.width} : region;
}

std::unique_ptr<ImageSource> upright(std::unique_ptr<ImageDecoder> decoder) {
  const int orientation = decoder->orientation();
  if (orientation == 1) return decoder;
  return std::make_unique<OrientedImage>(std::move(decoder), orientation);
}

}  // namespace headrace

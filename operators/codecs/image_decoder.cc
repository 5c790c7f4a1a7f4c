#include "operators/codecs/image_decoder.h"

#include <fmt/format.h>
#include <libexif/exif-data.h>

#include <string_view>
#include <utility>
#include <vector>

#include "core/error.h"

namespace headrace {
namespace {

// 1 to 8; 1 is upright, and also stands for a missing or unreadable tag.
int exif_orientation(std::span<const std::uint8_t> tiff) {
  if (tiff.empty()) return 1;
  std::vector<std::uint8_t> block = {'E', 'x', 'i', 'f', 0, 0};
  std::ranges::copy(tiff, std::back_inserter(block));
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), block.data(), block.size());
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->data == nullptr || entry->components != 1) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  std::int64_t value = 1;
  if (entry->format == EXIF_FORMAT_SHORT) value = exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG) value = exif_get_long(entry->data, order);
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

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

std::unique_ptr<ImageDecoder> open_by_content(std::span<const std::uint8_t> file,
                                              const DecodeOptions& options) {
  const std::string_view bytes(reinterpret_cast<const char*>(file.data()), file.size());
  if (bytes.starts_with("\xff\xd8")) return open_jpeg(file, options);
  if (bytes.starts_with("\x89PNG")) return open_png(file);
  if (bytes.empty()) throw SampleError("the file is empty");
  throw SampleError(
      fmt::format("not a JPEG or PNG image: it starts with {:?}", bytes.substr(0, 12)));
}

}  // namespace

std::unique_ptr<ImageDecoder> open_image(std::span<const std::uint8_t> file,
                                         const DecodeOptions& options) {
  std::unique_ptr<ImageDecoder> decoder = open_by_content(file, options);
  check_image_size(decoder->extent().width, decoder->extent().height, options.max_pixels);
  return decoder;
}

std::unique_ptr<ImageSource> upright(std::unique_ptr<ImageDecoder> decoder) {
  const int orientation = exif_orientation(decoder->exif());
  if (orientation == 1) return decoder;
  return std::make_unique<OrientedImage>(std::move(decoder), orientation);
}

}  // namespace headrace

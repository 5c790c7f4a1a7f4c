#include "formats/jpeg/cutout_file.h"

#include <cstring>

#include "core/error.h"
#include "formats/image/file_decoder.h"

namespace headrace {
namespace {

constexpr std::string_view kMagic = "\x89HRWINDO";

struct Header {
  std::uint16_t whole_width;
  std::uint16_t whole_height;
  std::uint16_t x;
  std::uint16_t y;
  std::uint16_t orientation;
};

class CutoutDecoder final : public ImageDecoder {
 public:
  CutoutDecoder(std::span<const std::uint8_t> file, DecodeOptions options) {
    if (file.size() < kMagic.size() + sizeof(header_)) throw SampleError("the file is truncated");
    std::memcpy(&header_, file.data() + kMagic.size(), sizeof(header_));
    check_image_size(header_.whole_width, header_.whole_height, options.max_pixels);
    options.crop_indexes = nullptr;
    options.downscale_to = 0;
    jpeg_->open(file.subspan(kMagic.size() + sizeof(header_)), options);
  }

  Extent extent() const override {
    return {header_.whole_width, header_.whole_height, jpeg_->extent().channels};
  }
  DType dtype() const override { return jpeg_->dtype(); }
  int orientation() const override { return header_.orientation; }

  ImageView read(Region region, BufferPool& pool) override {
    return jpeg_->read(within(region), pool);
  }

  bool read_bands(Region region, BufferPool& pool, const BandSink& sink) override {
    return jpeg_->read_bands(within(region), pool, sink);
  }

  std::optional<BaselineRegion> as_baseline(Region wanted) override {
    return jpeg_->as_baseline(within(wanted));
  }

  std::optional<JpegCutout> as_plain_jpeg(Region wanted, BufferPool& pool) override {
    std::optional<JpegCutout> cutout = jpeg_->as_plain_jpeg(within(wanted), pool);
    if (cutout) cutout->covers = cutout->covers.moved(header_.x, header_.y);
    return cutout;
  }

 private:
  Region within(Region region) const {
    region = region.moved(-header_.x, -header_.y);
    if (region.x < 0 || region.y < 0 || region.x + region.width > jpeg_->extent().width ||
        region.y + region.height > jpeg_->extent().height) {
      throw SampleError("the file holds only another part of the image");
    }
    return region;
  }

  Header header_{};
  std::unique_ptr<FileDecoder> jpeg_ = make_jpeg_decoder();
};

}  // namespace

std::string write_cutout_file(const JpegCutout& cutout, Extent whole, int orientation) {
  const auto narrow = [](std::int64_t number) { return static_cast<std::uint16_t>(number); };
  const Header header{narrow(whole.width), narrow(whole.height), narrow(cutout.covers.x),
                      narrow(cutout.covers.y), narrow(orientation)};
  return std::string(kMagic)
      .append(reinterpret_cast<const char*>(&header), sizeof(header))
      .append(reinterpret_cast<const char*>(cutout.file.data()), cutout.file.size());
}

bool is_cutout_file(std::string_view file) { return file.starts_with(kMagic); }

std::unique_ptr<ImageDecoder> open_cutout_file(std::span<const std::uint8_t> file,
                                               const DecodeOptions& options) {
  return std::make_unique<CutoutDecoder>(file, options);
}

}  // namespace headrace

// Decoded frames as the sources of an image chain.

#include <cstring>

#include "core/error.h"
#include "formats/image/image_decoder.h"
#include "formats/video/clip_decoder.h"
#include "formats/video/frame_decoder.h"
#include "kernels/video/colours.h"

namespace headrace::video {
namespace {

const AVPixFmtDescriptor& format_of(const AVFrame& frame) {
  const AVPixFmtDescriptor* format =
      ffmpeg().av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
  const bool is_planar =
      format != nullptr && (format->flags & AV_PIX_FMT_FLAG_PAL) == 0 &&
      (format->nb_components == 1 || (format->flags & AV_PIX_FMT_FLAG_PLANAR) != 0);
  if (!is_planar) throw SampleError("its frames are neither grey nor in planes of YUV or RGB");
  return *format;
}

// The shares of red and blue in luma. A video that does not say is BT.601, as in FFmpeg.
std::pair<double, double> luma_weights(AVColorSpace matrix) {
  switch (matrix) {
    case AVCOL_SPC_BT709:
      return {0.2126, 0.0722};
    case AVCOL_SPC_FCC:
      return {0.30, 0.11};
    case AVCOL_SPC_SMPTE240M:
      return {0.212, 0.087};
    case AVCOL_SPC_BT2020_NCL:
    case AVCOL_SPC_BT2020_CL:
      return {0.2627, 0.0593};
    default:
      return {0.299, 0.114};
  }
}

PlanarPicture planes_of(const AVFrame& frame) {
  const AVPixFmtDescriptor& format = format_of(frame);
  const auto [red, blue] = luma_weights(frame.colorspace);
  PlanarPicture picture{.width = frame.width,
                        .height = frame.height,
                        .shift_x = format.log2_chroma_w,
                        .shift_y = format.log2_chroma_h,
                        .bits = format.comp[0].depth,
                        .is_full_range = frame.color_range == AVCOL_RANGE_JPEG ||
                                         std::string_view(format.name).starts_with("yuvj"),
                        .red_weight = red,
                        .blue_weight = blue};
  const bool is_grey = format.nb_components < 3;
  picture.is_rgb = is_grey || (format.flags & AV_PIX_FMT_FLAG_RGB) != 0;
  for (int component = 0; component < 3; ++component) {
    const int plane = format.comp[is_grey ? 0 : component].plane;
    picture.planes[component] = {frame.data[plane], frame.linesize[plane]};
  }
  return picture;
}

ImageView take_rgb(BufferPool& pool, DType dtype, std::int64_t width, std::int64_t height) {
  // The resampler is fastest on bytes with four to a pixel.
  ImageView view = ImageView::take(pool, dtype, {width, height, dtype == DType::uint8 ? 4 : 3});
  view.extent.channels = 3;
  return view;
}

class FrameImage final : public ImageDecoder {
 public:
  FrameImage(std::shared_ptr<const Frame> frame, DType dtype, std::int64_t orientation)
      : frame_(std::move(frame)),
        picture_(planes_of(*frame_->picture)),
        dtype_(dtype),
        orientation_(orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1) {}

  Extent extent() const override { return {picture_.width, picture_.height, 3}; }
  DType dtype() const override { return dtype_; }
  int orientation() const override { return orientation_; }

  ImageView read(Region region, BufferPool& pool) override {
    ImageView pixels = take_rgb(pool, dtype_, region.width, region.height);
    convert_to_rgb(picture_, region, pixels);
    return pixels;
  }

  bool read_bands(Region region, BufferPool& pool, const BandSink& sink) override {
    constexpr std::int64_t kBandRows = 8;
    if (dtype_ != DType::uint8) return false;
    // The spare row lets the resampler read past the last one.
    const ImageView room = take_rgb(pool, dtype_, region.width, kBandRows + 1);
    for (std::int64_t top = 0; top < region.height; top += kBandRows) {
      const std::int64_t rows = std::min(kBandRows, region.height - top);
      const ImageView band = room.cropped({0, 0, region.width, rows});
      convert_to_rgb(picture_, {region.x, region.y + top, region.width, rows}, band);
      sink(band, top);
    }
    return true;
  }

 private:
  std::shared_ptr<const Frame> frame_;
  PlanarPicture picture_;
  DType dtype_;
  int orientation_;
};

// Black, or a frame of another size, as video calls have when their bandwidth changes.
class StandIn final : public ImageSource {
 public:
  // `image` may be null.
  StandIn(std::unique_ptr<ImageSource> image, DType dtype, Extent extent)
      : image_(std::move(image)), dtype_(dtype), extent_(extent) {}

  Extent extent() const override { return extent_; }

  ImageView read(Region region, BufferPool& pool) override {
    ImageView pixels = ImageView::take(pool, dtype_, {region.width, region.height, 3});
    if (!image_) {
      std::memset(pixels.origin, 0, pixels.row_bytes * region.height);
      return pixels;
    }
    ImageRecipe recipe(image_->extent());
    recipe.x.scale(0, static_cast<double>(recipe.x.size), extent_.width);
    recipe.y.scale(0, static_cast<double>(recipe.y.size), extent_.height);
    recipe.filter = Filter{};
    recipe.x.crop(region.x, region.width);
    recipe.y.crop(region.y, region.height);
    render(recipe, *image_, pixels, pool);
    return pixels;
  }

 private:
  std::unique_ptr<ImageSource> image_;
  DType dtype_;
  Extent extent_;
};

}  // namespace

std::vector<std::unique_ptr<ImageSource>> images_of(const PackedClip& clip,
                                                    const DecodedFrames& decoded, DType dtype) {
  std::vector<std::unique_ptr<ImageSource>> images(clip.frames.size());
  Extent first;
  for (std::size_t place = 0; place < images.size(); ++place) {
    if (clip.frames[place] == kNoFrame) continue;
    images[place] = upright(std::make_unique<FrameImage>(decoded.at(clip.frames[place]), dtype,
                                                         clip.codec.orientation));
    if (first.width == 0) first = images[place]->extent();
  }
  for (std::unique_ptr<ImageSource>& image : images) {
    if (!image || image->extent().width != first.width || image->extent().height != first.height)
      image = std::make_unique<StandIn>(std::move(image), dtype, first);
  }
  return images;
}

ImageView first_plane_of(const std::shared_ptr<const Frame>& frame) {
  const AVFrame& picture = *frame->picture;
  const DType dtype = format_of(picture).comp[0].depth > 8 ? DType::uint16 : DType::uint8;
  auto* origin = reinterpret_cast<std::byte*>(picture.data[0]);
  return {Buffer(frame, origin),
          origin,
          origin,
          dtype,
          {picture.width, picture.height, 1},
          picture.linesize[0],
          size_of(dtype),
          size_of(dtype)};
}

}  // namespace headrace::video

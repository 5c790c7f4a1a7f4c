#include "formats/video/frame_images.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/error.h"
#include "formats/image/image_decoder.h"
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

// A place in a clip. Its frame may be black, or have another size, as in a video call whose
// bandwidth changes.
class ClipImage final : public ImageSource {
 public:
  // `open` is empty for black.
  ClipImage(std::function<std::shared_ptr<ImageSource>()> open, DType dtype, Extent extent)
      : open_(std::move(open)), dtype_(dtype), extent_(extent) {}

  Extent extent() const override { return extent_; }

  bool read_bands(Region region, BufferPool& pool, const BandSink& sink) override {
    return has_own_size() && image_->read_bands(region, pool, sink);
  }

  ImageView read(Region region, BufferPool& pool) override {
    if (has_own_size()) return image_->read(region, pool);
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
  bool has_own_size() {
    if (open_) image_ = std::exchange(open_, nullptr)();
    return image_ && image_->extent().width == extent_.width &&
           image_->extent().height == extent_.height;
  }

  std::function<std::shared_ptr<ImageSource>()> open_;
  std::shared_ptr<ImageSource> image_;
  DType dtype_;
  Extent extent_;
};

}  // namespace

std::vector<std::unique_ptr<ImageSource>> images_of(const PackedClip& clip, DType dtype,
                                                    const FetchFrame& fetch) {
  const auto open = [fetch, dtype, turn = clip.codec.orientation](std::int64_t frame) {
    return std::shared_ptr(upright(std::make_unique<FrameImage>(fetch(frame), dtype, turn)));
  };
  const std::int64_t& first_frame =
      *std::ranges::find_if(clip.frames, [](std::int64_t frame) { return frame != kNoFrame; });
  const std::shared_ptr<ImageSource> first = open(first_frame);
  std::vector<std::unique_ptr<ImageSource>> images;
  images.reserve(clip.frames.size());
  for (const std::int64_t& frame : clip.frames) {
    std::function<std::shared_ptr<ImageSource>()> opener;
    if (frame != kNoFrame) opener = std::bind_front(open, frame);
    if (&frame == &first_frame) opener = [first] { return std::shared_ptr(first); };
    images.push_back(std::make_unique<ClipImage>(std::move(opener), dtype, first->extent()));
  }
  return images;
}

std::vector<std::unique_ptr<ImageSource>> decode_images(const PackedClip& clip, DType dtype,
                                                        IdleDecoders& idle, BufferPool& pool) {
  return images_of(
      clip, dtype,
      std::bind_front(&ClipDecoder::take, std::make_shared<ClipDecoder>(clip, idle, pool)));
}

ImageView first_plane_of(const SharedFrame& frame) {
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

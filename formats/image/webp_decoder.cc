#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>

#include "formats/image/file_decoder.h"
#include "formats/image/orientation.h"

namespace headrace {
namespace {

constexpr const char* kDamaged = "the file is truncated or damaged";

// Decodes a WebP file. Of an animation, it decodes only the first frame.
class WebpDecoder final : public FileDecoder {
 public:
  WebpDecoder() : FileDecoder("WebP") {}
  ~WebpDecoder() override { WebPDemuxDelete(demuxer_); }

  int orientation() const override { return orientation_in(chunk("EXIF"), chunk("XMP ")); }

 private:
  std::string_view chunk(const char* type) const {
    WebPChunkIterator found{};
    if (WebPDemuxGetChunk(demuxer_, type, 1, &found) == 0) return "";
    return as_text({found.chunk.bytes, found.chunk.size});
  }

  // Estimates what libwebp allocates. It holds all pixels of a lossless frame, but only some rows
  // of a lossy one. Alpha is coded losslessly, so a lossy frame with alpha counts as lossless.
  std::int64_t library_bytes(const WebPIterator& frame) const {
    constexpr int kLossy = 1;
    constexpr std::int64_t kBytesPerColumn = 128;
    WebPBitstreamFeatures features{};
    if (WebPGetFeatures(frame.fragment.bytes, frame.fragment.size, &features) != VP8_STATUS_OK)
      fail(kDamaged);
    const std::int64_t per_pixel = features.format == kLossy && frame.has_alpha == 0 ? 0 : 5;
    return (per_pixel * frame.height + kBytesPerColumn) * frame.width;
  }

  Extent read_header(std::span<const std::uint8_t> file) override {
    const WebPData data{file.data(), file.size()};
    demuxer_ = WebPDemux(&data);
    if (demuxer_ == nullptr) fail(kDamaged);
    return {WebPDemuxGetI(demuxer_, WEBP_FF_CANVAS_WIDTH),
            WebPDemuxGetI(demuxer_, WEBP_FF_CANVAS_HEIGHT)};
  }

  StoredPixels read_stored(Region region, BufferPool& pool) override {
    WebPIterator frame{};
    if (WebPDemuxGetFrame(demuxer_, 1, &frame) == 0) fail(kDamaged);
    const ImageView canvas =
        ImageView::take(pool, DType::uint8, {extent().width, extent().height, 3});
    const auto reserved = pool.reserve(library_bytes(frame));
    std::uint8_t* const end = canvas.row_u8(canvas.extent.height);
    if (frame.width < extent().width || frame.height < extent().height)
      std::fill(canvas.row_u8(0), end, 0);
    auto* corner = reinterpret_cast<std::uint8_t*>(canvas.at(frame.x_offset, frame.y_offset));
    if (WebPDecodeRGBInto(frame.fragment.bytes, frame.fragment.size, corner, end - corner,
                          static_cast<int>(canvas.row_bytes)) == nullptr)
      fail(kDamaged);
    return {canvas.cropped(region)};
  }

  WebPDemuxer* demuxer_ = nullptr;
};

}  // namespace

std::unique_ptr<FileDecoder> make_webp_decoder() { return std::make_unique<WebpDecoder>(); }

}  // namespace headrace

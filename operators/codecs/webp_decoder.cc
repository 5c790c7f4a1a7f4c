#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>

#include "core/error.h"
#include "operators/codecs/file_decoder.h"

namespace headrace {
namespace {

// Of an animation, the first frame.
class WebpDecoder final : public FileDecoder {
 public:
  ~WebpDecoder() override { WebPDemuxDelete(demuxer_); }

  int orientation() const override {
    WebPChunkIterator exif{};
    if (WebPDemuxGetChunk(demuxer_, "EXIF", 1, &exif) == 0) return 1;
    return exif_orientation({exif.chunk.bytes, exif.chunk.size});
  }

 private:
  Extent read_header(std::span<const std::uint8_t> file) override {
    const WebPData data{file.data(), file.size()};
    demuxer_ = WebPDemux(&data);
    if (demuxer_ == nullptr) fail();
    return {WebPDemuxGetI(demuxer_, WEBP_FF_CANVAS_WIDTH),
            WebPDemuxGetI(demuxer_, WEBP_FF_CANVAS_HEIGHT)};
  }

  StoredPixels read_stored(Region region, BufferPool& pool) override {
    WebPIterator frame{};
    if (WebPDemuxGetFrame(demuxer_, 1, &frame) == 0) fail();
    const ImageView canvas =
        ImageView::take(pool, DType::uint8, {extent().width, extent().height, 3});
    std::uint8_t* const end = canvas.row_u8(canvas.extent.height);
    if (frame.width < extent().width || frame.height < extent().height)
      std::fill(canvas.row_u8(0), end, 0);
    auto* corner = reinterpret_cast<std::uint8_t*>(canvas.at(frame.x_offset, frame.y_offset));
    if (WebPDecodeRGBInto(frame.fragment.bytes, frame.fragment.size, corner, end - corner,
                          static_cast<int>(canvas.row_bytes)) == nullptr)
      fail();
    return {canvas.cropped(region)};
  }

  [[noreturn]] static void fail() {
    throw SampleError("cannot decode the WebP: the file is truncated or damaged");
  }

  WebPDemuxer* demuxer_ = nullptr;
};

}  // namespace

std::unique_ptr<FileDecoder> make_webp_decoder() { return std::make_unique<WebpDecoder>(); }

}  // namespace headrace

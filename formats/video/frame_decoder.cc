#include "formats/video/frame_decoder.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

namespace headrace::video {
namespace {

// A decoder may leave a part of a damaged frame as it was. Recycled memory holds other videos, so
// every frame starts as this byte, which at any depth is a colour that cameras do not give.
constexpr std::uint8_t kUnwritten = 3;

// HEVC's decoder does not notice a slice that ends too soon.
bool has_unwritten_end(const AVFrame& frame) {
  const AVPixFmtDescriptor& format =
      *ffmpeg().av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
  if (format.nb_components < 3) return false;
  for (int plane = 0; plane < 3; ++plane) {
    const std::int64_t x = (frame.width - 1) >> (plane > 0 ? format.log2_chroma_w : 0);
    const std::int64_t y = (frame.height - 1) >> (plane > 0 ? format.log2_chroma_h : 0);
    if (frame.data[plane][y * frame.linesize[plane] + x * format.comp[0].step] != kUnwritten)
      return false;
  }
  return (format.flags & AV_PIX_FMT_FLAG_RGB) == 0;
}

}  // namespace

FrameDecoder::FrameDecoder(Codec codec, const BufferPool& pool, Doubtful doubtful)
    : codec_(std::move(codec)), pool_(pool), context_(make_decoder(codec_, AVMEDIA_TYPE_VIDEO)) {
  context_->opaque = this;
  context_->get_buffer2 = allocate;
  // These two do not mark the frames in which they have passed over an error.
  if (codec_.name == "hevc" || codec_.name == "mjpeg") context_->err_recognition |= AV_EF_EXPLODE;
  if (codec_.name == "h264") {
    // Otherwise it guesses how far frames are reordered, and drops one when it has guessed too low.
    context_->strict_std_compliance = FF_COMPLIANCE_STRICT;
    if (doubtful == Doubtful::given) context_->flags |= AV_CODEC_FLAG_OUTPUT_CORRUPT;
    if (codec_.x264_build > 0)
      ffmpeg().av_opt_set_int(context_->priv_data, "x264_build", codec_.x264_build, 0);
  }
  open_decoder(*context_);
}

std::int64_t FrameDecoder::idle_bytes() const {
  const std::int64_t bytes_per_pixel = codec_.name == "av1" ? 16 : 4;
  return (1 << 20) + bytes_per_pixel * context_->width * context_->height;
}

int FrameDecoder::allocate(AVCodecContext* context, AVFrame* frame, int /*flags*/) {
  const Ffmpeg& av = ffmpeg();
  FrameDecoder& self = *static_cast<FrameDecoder*>(context->opaque);
  const auto format = static_cast<AVPixelFormat>(frame->format);
  int width = frame->width;
  int height = frame->height;
  std::array<int, AV_NUM_DATA_POINTERS> unused{};
  av.avcodec_align_dimensions2(context, &width, &height, unused.data());
  // Rows of every plane then start at multiples of 64 bytes, as vector code needs.
  const int grain = 64 << av.av_pix_fmt_desc_get(format)->log2_chroma_w;
  if (av.av_image_fill_linesizes(frame->linesize, format, FFALIGN(width, grain)) < 0)
    return AVERROR(EINVAL);
  std::array<std::ptrdiff_t, 4> strides{};
  std::array<std::size_t, 4> sizes{};
  std::copy_n(frame->linesize, strides.size(), strides.begin());
  if (av.av_image_fill_plane_sizes(sizes.data(), format, height, strides.data()) < 0)
    return AVERROR(EINVAL);
  constexpr std::size_t kOverreadBytes = 128;
  const std::size_t bytes = std::reduce(sizes.begin(), sizes.end()) + kOverreadBytes;
  try {
    auto buffer = std::make_unique<Buffer>(self.pool_.take(static_cast<std::int64_t>(bytes)));
    auto* start = static_cast<std::uint8_t*>(std::memset(buffer->get(), kUnwritten, bytes));
    const auto give_back = [](void* owner, std::uint8_t*) { delete static_cast<Buffer*>(owner); };
    frame->buf[0] = allocated(av.av_buffer_create(start, bytes, give_back, buffer.get(), 0));
    std::ignore = buffer.release();
    for (std::size_t plane = 0; plane < sizes.size() && sizes[plane] > 0; start += sizes[plane++])
      frame->data[plane] = start;
    frame->extended_data = frame->data;
    return 0;
  } catch (...) {  // The budget may postpone the sample.
    self.failure_ = std::current_exception();
    return AVERROR(ENOMEM);
  }
}

std::optional<std::string> FrameDecoder::send(std::string_view packet, std::int64_t number,
                                              const Take& take) {
  const Complaints complaints;
  std::optional<std::string> fault =
      receive(send_packet(*context_, packet, number), complaints, take);
  lacked_reference_ = complaints.lacks_reference();
  return fault;
}

std::optional<std::string> FrameDecoder::drain(const Take& take) {
  const Complaints complaints;
  std::optional<std::string> fault =
      receive(ffmpeg().avcodec_send_packet(context_.get(), nullptr), complaints, take);
  ffmpeg().avcodec_flush_buffers(context_.get());
  return fault;
}

std::optional<std::string> FrameDecoder::receive(int code, const Complaints& complaints,
                                                 const Take& take) {
  const Ffmpeg& av = ffmpeg();
  while (code >= 0 && !failure_) {
    Frame frame{Owned<AVFrame>(allocated(av.av_frame_alloc()))};
    code = av.avcodec_receive_frame(context_.get(), frame.picture.get());
    if (code < 0) break;
    const AVFrame& picture = *frame.picture;
    // dav1d has memory of its own.
    if (codec_.name == "av1")
      frame.reserved = pool_.reserve(std::int64_t{picture.linesize[0]} * picture.height * 3 / 2);
    const bool is_sound = picture.decode_error_flags == 0 &&
                          (picture.flags & AV_FRAME_FLAG_CORRUPT) == 0 &&
                          !(codec_.name == "hevc" && has_unwritten_end(picture));
    const std::int64_t number = picture.pts;
    take(number, std::move(frame), is_sound);
  }
  if (failure_) std::rethrow_exception(failure_);
  if (code == AVERROR(EAGAIN) || code == AVERROR_EOF) return std::nullopt;
  return complaints.reason(code);
}

}  // namespace headrace::video

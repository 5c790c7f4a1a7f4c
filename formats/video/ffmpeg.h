#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavcodec/vorbis_parser.h>
#include <libavformat/avformat.h>
#include <libavutil/imgutils.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>
}

#include <cstdarg>
#include <memory>
#include <string>
#include <string_view>

#include "formats/video/tracks.h"

// FFmpeg's libraries. A distribution's build of them brings over a hundred others, which would
// slow the start of every job. So they are loaded at their first use.
namespace headrace::video {

// clang-format off
#define HEADRACE_FFMPEG_FUNCTIONS(each)                                                           \
  each(av_buffer_create) each(av_channel_layout_default) each(av_frame_alloc) each(av_frame_free) \
  each(av_free) each(av_image_fill_linesizes) each(av_image_fill_plane_sizes)                     \
  each(av_log_default_callback) each(av_log_set_callback) each(av_malloc) each(av_mallocz)        \
  each(av_max_alloc) each(av_new_packet) each(av_opt_get_int) each(av_opt_set_int)                \
  each(av_packet_alloc) each(av_packet_free) each(av_packet_get_side_data) each(av_packet_unref)  \
  each(av_parser_close) each(av_parser_init) each(av_parser_parse2) each(av_pix_fmt_desc_get)     \
  each(av_probe_input_buffer2) each(av_read_frame) each(av_rescale_q) each(av_seek_frame)         \
  each(av_strerror) each(av_vorbis_parse_frame)                                                   \
  each(av_vorbis_parse_free) each(av_vorbis_parse_init) each(avcodec_align_dimensions2)           \
  each(avcodec_alloc_context3) each(avcodec_find_decoder_by_name) each(avcodec_flush_buffers)     \
  each(avcodec_free_context) each(avcodec_get_name) each(avcodec_open2)                           \
  each(avcodec_receive_frame) each(avcodec_send_packet) each(avformat_alloc_context)              \
  each(avformat_close_input) each(avformat_index_get_entries_count)                               \
  each(avformat_index_get_entry) each(avformat_open_input) each(avio_alloc_context)               \
  each(avio_context_free)
// clang-format on

struct Ffmpeg {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is the name of a member.
#define HEADRACE_FFMPEG_POINTER(name) decltype(&::name) name = nullptr;
  HEADRACE_FFMPEG_FUNCTIONS(HEADRACE_FFMPEG_POINTER)
#undef HEADRACE_FFMPEG_POINTER
};

// Throws MachineError if the libraries are not installed.
const Ffmpeg& ffmpeg();

struct Free {
  void operator()(AVCodecContext* context) const { ffmpeg().avcodec_free_context(&context); }
  void operator()(AVCodecParserContext* parser) const { ffmpeg().av_parser_close(parser); }
  void operator()(AVFormatContext* format) const { ffmpeg().avformat_close_input(&format); }
  void operator()(AVFrame* frame) const { ffmpeg().av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { ffmpeg().av_packet_free(&packet); }
  void operator()(AVIOContext* input) const {
    ffmpeg().av_free(input->buffer);
    ffmpeg().avio_context_free(&input);
  }
};
template <typename T>
using Owned = std::unique_ptr<T, Free>;

template <typename T>
T* allocated(T* pointer) {
  if (pointer == nullptr) throw std::bad_alloc();
  return pointer;
}

// While it lives, FFmpeg prints nothing on this thread, and its first error is kept here. Other
// users of FFmpeg in the process keep their messages.
class Complaints {
 public:
  // With a `source`, it keeps only the errors of that object of FFmpeg's.
  explicit Complaints(const void* source = nullptr);
  Complaints(const Complaints&) = delete;
  Complaints& operator=(const Complaints&) = delete;
  ~Complaints();

  bool empty() const { return first_.empty(); }
  // True if a decoder of H.264 or HEVC has made up a frame to refer to. Only its messages tell.
  bool lacks_reference() const { return lacks_reference_; }
  // The first error, or else what the code of a failed call stands for. Throws MachineError if
  // memory has run out, since that says nothing about the file.
  std::string reason(int code) const;

  static void take(void* source, int level, const char* format, va_list arguments);

 private:
  Complaints* outer_;
  const void* source_;
  std::string first_;
  bool lacks_reference_ = false;
};

inline std::string_view bytes_of(const AVPacket& packet) {
  return {reinterpret_cast<const char*>(packet.data), static_cast<std::size_t>(packet.size)};
}

// Throws SampleError unless the codec is one of those that are allowed.
Codec codec_of(const AVStream& stream);
// A decoder that is yet to be opened. Throws likewise, since `codec` may come from anywhere.
Owned<AVCodecContext> make_decoder(const Codec& codec, AVMediaType type);
void open_decoder(AVCodecContext& decoder);
// It gives all samples, also those that the encoder has added.
Owned<AVCodecContext> open_sound_decoder(const Codec& codec);
// Frames that come of it have `tag` as their `pts`. Returns FFmpeg's code.
int send_packet(AVCodecContext& decoder, std::string_view bytes, std::int64_t tag);

}  // namespace headrace::video

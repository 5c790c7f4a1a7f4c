#include "formats/video/ffmpeg.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <map>
#include <span>
#include <utility>

#include "core/limits.h"
#include "core/system/text.h"
#include "formats/codec_failure.h"
#include "formats/codec_versions.h"

namespace headrace::video {
namespace {

constexpr std::size_t kLargestAllocation = 256 << 20;

thread_local Complaints* complaints_of_thread = nullptr;

Ffmpeg load_ffmpeg() {
  // The other two libraries come with it.
  void* library = dlopen(HEADRACE_FFMPEG_LIBRARY, RTLD_NOW | RTLD_LOCAL);
  const auto expect = [](void* found) {
    if (found != nullptr) return found;
    throw MachineError(fmt::format(
        "video, MP3 and AAC need FFmpeg's libraries, which on Debian and Ubuntu are the "
        "package libavformat{}: {}",
        LIBAVFORMAT_VERSION_MAJOR, dlerror()));  // NOLINT(concurrency-mt-unsafe): glibc's is safe.
  };
  expect(library);
  Ffmpeg loaded;
#define HEADRACE_FFMPEG_LOOK_UP(name) \
  loaded.name = reinterpret_cast<decltype(loaded.name)>(expect(dlsym(library, #name)));
  HEADRACE_FFMPEG_FUNCTIONS(HEADRACE_FFMPEG_LOOK_UP)
#undef HEADRACE_FFMPEG_LOOK_UP
  // One wrong count in a header would have it ask for gigabytes. That must be a bad sample, on a
  // small machine as on a large one. The limit also holds for other users of the same library.
  loaded.av_max_alloc(kLargestAllocation);
  return loaded;
}

// Each codec that is allowed, with its decoder.
const std::map<std::string, std::string>& decoders_for(AVMediaType type) {
  static const std::map<std::string, std::string> of_video = {{"av1", "libdav1d"},
                                                              {"h264", "h264"},
                                                              {"hevc", "hevc"},
                                                              {"mjpeg", "mjpeg"},
                                                              {"mpeg1video", "mpeg1video"},
                                                              {"mpeg2video", "mpeg2video"},
                                                              {"mpeg4", "mpeg4"},
                                                              {"vp8", "vp8"},
                                                              {"vp9", "vp9"}};
  static const std::map<std::string, std::string> of_sound = [] {
    std::map<std::string, std::string> decoders = {{"mp2", "mp2float"}, {"mp3", "mp3float"}};
    for (const char* name : {"aac",       "aac_latm",  "pcm_bluray", "ac3",       "alac",
                             "eac3",      "flac",      "opus",       "vorbis",    "pcm_alaw",
                             "pcm_mulaw", "pcm_u8",    "pcm_s16be",  "pcm_s16le", "pcm_s24be",
                             "pcm_s24le", "pcm_s32be", "pcm_s32le",  "pcm_f32be", "pcm_f32le"})
      decoders[name] = name;
    return decoders;
  }();
  return type == AVMEDIA_TYPE_VIDEO ? of_video : of_sound;
}

const std::string& decoder_name(const std::string& codec, AVMediaType type) {
  const std::map<std::string, std::string>& decoders = decoders_for(type);
  if (const auto found = decoders.find(codec); found != decoders.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(decoders.size());
  for (const auto& [name, decoder] : decoders) names.push_back(name);
  throw SampleError(
      fmt::format("its codec is {}, and not one of {}", codec, fmt::join(names, ", ")));
}

const AVCodec* decoder_called(const std::string& name) {
  const AVCodec* found = ffmpeg().avcodec_find_decoder_by_name(name.c_str());
  if (found == nullptr) throw MachineError("this machine's FFmpeg lacks the decoder " + name);
  return found;
}

std::span<const AVPacketSideData> side_data_of(const AVStream& stream) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 30, 100)
  return {stream.codecpar->coded_side_data,
          static_cast<std::size_t>(stream.codecpar->nb_coded_side_data)};
#else
  return {stream.side_data, static_cast<std::size_t>(stream.nb_side_data)};
#endif
}

// The matrix takes (x, y) to (a x + c y, b x + d y). Other angles go to the nearest right one.
std::int64_t orientation_of(const AVStream& stream) {
  std::array<std::int32_t, 9> matrix{};
  const auto all = side_data_of(stream);
  const auto stored = std::ranges::find(all, AV_PKT_DATA_DISPLAYMATRIX, &AVPacketSideData::type);
  if (stored == all.end() || stored->size < sizeof(matrix)) return 1;
  std::memcpy(matrix.data(), stored->data, sizeof(matrix));
  const std::int64_t a = matrix[0];
  const std::int64_t b = matrix[1];
  const std::int64_t c = matrix[3];
  const std::int64_t d = matrix[4];
  if (std::abs(b) > std::abs(a)) return b > 0 ? (c > 0 ? 5 : 6) : (c > 0 ? 8 : 7);
  return a >= 0 ? (d >= 0 ? 1 : 4) : (d >= 0 ? 2 : 3);
}

}  // namespace

const Ffmpeg& ffmpeg() {
  static const Ffmpeg loaded = load_ffmpeg();
  return loaded;
}

std::string ffmpeg_version() { return LIBAVCODEC_IDENT; }

Complaints::Complaints(const void* source) : outer_(complaints_of_thread), source_(source) {
  // Every time, since another user of the library may have put its own in this one's place.
  ffmpeg().av_log_set_callback(take);
  complaints_of_thread = this;
  forget_earlier_failures();
}

Complaints::~Complaints() { complaints_of_thread = outer_; }

void Complaints::take(void* source, int level, const char* format, va_list arguments) {
  Complaints* own = complaints_of_thread;
  if (own == nullptr) return ffmpeg().av_log_default_callback(source, level, format, arguments);
  for (const char* start : {"Frame num gap", "Could not find ref"})
    own->lacks_reference_ = own->lacks_reference_ || std::string_view(format).starts_with(start);
  if ((level & 0xff) > AV_LOG_ERROR || !own->empty()) return;
  if (own->source_ != nullptr && own->source_ != source) return;
  std::array<char, 200> line{};
  if (std::vsnprintf(line.data(), line.size(), format, arguments) > 0)
    own->first_ = trim(std::string_view(line.data(), std::strcspn(line.data(), "\n")));
}

std::string Complaints::reason(int code) const {
  if (errno == ENOMEM) throw MachineError("FFmpeg has run out of memory");
  if (!empty()) return first_;
  std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
  ffmpeg().av_strerror(code < 0 ? code : AVERROR_INVALIDDATA, text.data(), text.size());
  return text.data();
}

Codec codec_of(const AVStream& stream) {
  const AVCodecParameters& given = *stream.codecpar;
  Codec codec{.name = ffmpeg().avcodec_get_name(given.codec_id),
              .setup = {given.extradata, given.extradata + given.extradata_size},
              .tag = given.codec_tag,
              .width = given.width,
              .height = given.height,
              .matrix = given.color_space,
              .range = given.color_range,
              .orientation = orientation_of(stream),
              .rate = given.sample_rate,
              .channels = given.ch_layout.nb_channels};
  decoder_name(codec.name, given.codec_type);
  return codec;
}

Owned<AVCodecContext> make_decoder(const Codec& codec, AVMediaType type) {
  const Ffmpeg& av = ffmpeg();
  const AVCodec* found = decoder_called(decoder_name(codec.name, type));
  constexpr std::int64_t kMostChannels = 64;
  constexpr std::size_t kMostSetupBytes = 16 << 20;
  if (codec.channels > kMostChannels || codec.setup.size() > kMostSetupBytes)
    throw SampleError("the header of its codec is damaged");
  if (codec.width * codec.height > limits::kVideoPixels) {
    throw SampleError(fmt::format("its frames are {} by {}; the limit is {} pixels", codec.width,
                                  codec.height, limits::kVideoPixels));
  }
  Owned<AVCodecContext> decoder(allocated(av.avcodec_alloc_context3(found)));
  if (!codec.setup.empty()) {
    void* setup = allocated(av.av_mallocz(codec.setup.size() + AV_INPUT_BUFFER_PADDING_SIZE));
    codec.setup.copy(static_cast<char*>(setup), codec.setup.size());
    decoder->extradata = static_cast<std::uint8_t*>(setup);
    decoder->extradata_size = static_cast<int>(codec.setup.size());
  }
  decoder->codec_tag = static_cast<unsigned>(codec.tag);
  decoder->width = static_cast<int>(codec.width);
  decoder->height = static_cast<int>(codec.height);
  decoder->colorspace =
      static_cast<AVColorSpace>(std::min<std::int64_t>(codec.matrix, AVCOL_SPC_NB));
  decoder->color_range =
      static_cast<AVColorRange>(std::min<std::int64_t>(codec.range, AVCOL_RANGE_NB));
  decoder->sample_rate = static_cast<int>(codec.rate);
  if (codec.channels > 0)
    av.av_channel_layout_default(&decoder->ch_layout, static_cast<int>(codec.channels));
  decoder->thread_count = 1;
  decoder->max_pixels = limits::kVideoPixels;
  decoder->flags |= AV_CODEC_FLAG_BITEXACT;
  return decoder;
}

void open_decoder(AVCodecContext& decoder) {
  const Complaints complaints;
  if (const int code = ffmpeg().avcodec_open2(&decoder, nullptr, nullptr); code < 0)
    throw SampleError("the header of its codec is damaged: " + complaints.reason(code));
}

Owned<AVCodecContext> open_sound_decoder(const Codec& codec) {
  Owned<AVCodecContext> decoder = make_decoder(codec, AVMEDIA_TYPE_AUDIO);
  decoder->flags2 |= AV_CODEC_FLAG2_SKIP_MANUAL;
  open_decoder(*decoder);
  return decoder;
}

int send_packet(AVCodecContext& decoder, std::string_view bytes, std::int64_t tag) {
  const Ffmpeg& av = ffmpeg();
  // An empty packet would end the stream.
  if (bytes.empty() || bytes.size() > kLargestAllocation / 2) return AVERROR_INVALIDDATA;
  const Owned<AVPacket> packet(allocated(av.av_packet_alloc()));
  if (av.av_new_packet(packet.get(), static_cast<int>(bytes.size())) < 0) throw std::bad_alloc();
  bytes.copy(reinterpret_cast<char*>(packet->data), bytes.size());
  packet->pts = tag;
  return av.avcodec_send_packet(&decoder, packet.get());
}

}  // namespace headrace::video

void headrace::expect_ffmpeg_decoders() {
  for (const AVMediaType type : {AVMEDIA_TYPE_VIDEO, AVMEDIA_TYPE_AUDIO}) {
    for (const auto& [codec, decoder] : video::decoders_for(type)) video::decoder_called(decoder);
  }
}

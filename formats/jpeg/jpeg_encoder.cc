#include <cstdio>  // jpeglib.h needs it first.

#include <jpeglib.h>

#include <array>
#include <cstdlib>

#include "formats/image/image_encoder.h"
#include "formats/jump_guard.h"

namespace headrace {
namespace {

class JpegEncoder {
 public:
  JpegEncoder() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = &guard_;
    errors_.error_exit = [](j_common_ptr info) {
      std::array<char, JMSG_LENGTH_MAX> message{};
      info->err->format_message(info, message.data());
      static_cast<JumpGuard*>(info->client_data)->fail(message.data());
    };
  }
  JpegEncoder(const JpegEncoder&) = delete;
  JpegEncoder& operator=(const JpegEncoder&) = delete;
  ~JpegEncoder() {
    jpeg_destroy_compress(&info_);
    std::free(file_);
  }

  std::string encode(Tensor image, const JpegOptions& options) {
    const Shape& shape = image.shape();
    if (shape.rank() != 3) throw Error("cannot write shape " + to_string(shape) + " as a JPEG");
    std::uint8_t* pixels = image.mutable_values<std::uint8_t>().data();  // libjpeg only reads them.
    guard_.run([&] {
      jpeg_create_compress(&info_);
      jpeg_mem_dest(&info_, &file_, &size_);
      configure(shape, options);
      jpeg_start_compress(&info_, TRUE);
      for (std::int64_t y = 0; y < shape[0]; ++y) {
        JSAMPROW row = pixels + y * shape[1] * shape[2];
        jpeg_write_scanlines(&info_, &row, 1);
      }
      jpeg_finish_compress(&info_);
    });
    return {reinterpret_cast<const char*>(file_), size_};
  }

 private:
  void configure(const Shape& shape, const JpegOptions& options) {
    info_.image_height = shape[0];
    info_.image_width = shape[1];
    info_.input_components = static_cast<int>(shape[2]);
    info_.in_color_space = shape[2] == 3 ? JCS_RGB : JCS_CMYK;
    if (shape[2] == 1) info_.in_color_space = JCS_GRAYSCALE;
    jpeg_set_defaults(&info_);
    jpeg_set_quality(&info_, options.quality, TRUE);
    info_.comp_info[0].h_samp_factor = options.chroma_step_x;
    info_.comp_info[0].v_samp_factor = options.chroma_step_y;
    info_.restart_interval = options.restart_interval;
    if (options.progressive) jpeg_simple_progression(&info_);
  }

  JumpGuard guard_{"cannot write a JPEG"};
  jpeg_error_mgr errors_{};
  jpeg_compress_struct info_{};
  unsigned char* file_ = nullptr;
  unsigned long size_ = 0;
};

}  // namespace

std::string encode_jpeg(const Tensor& image, const JpegOptions& options) {
  return JpegEncoder().encode(image, options);
}

}  // namespace headrace

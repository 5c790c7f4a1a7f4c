#include <png.h>

#include <algorithm>

#include "operators/codecs/image_decoder.h"
#include "operators/codecs/jump_guard.h"

namespace headrace {
namespace {

class PngDecoder final : public ImageDecoder {
 public:
  explicit PngDecoder(std::span<const std::uint8_t> file) : unread_(file) {}
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  // Not in the constructor, so that the destructor runs if it throws.
  void read_header() {
    guard_.run([&] {
      png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                    [](png_structp, png_const_charp) {});
      info_ = png_create_info_struct(png_);
      if (info_ == nullptr) guard_.fail("out of memory");
      png_set_read_fn(png_, this, on_read);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // The caller has its own.
      // Text and profiles can inflate to any size, and nothing here needs them.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT,
                                  reinterpret_cast<png_const_bytep>("eXIf"), 1);
      png_read_info(png_, info_);
    });
  }

  Extent extent() const override {
    return {png_get_image_width(png_, info_), png_get_image_height(png_, info_), 3};
  }

  std::span<const std::uint8_t> exif() const override {
    png_uint_32 size = 0;
    png_bytep data = nullptr;
    png_get_eXIf_1(png_, info_, &size, &data);
    return {data, size};
  }

  // Decodes all of it, since only the whole stream can be checked.
  ImageView read(Region region, BufferPool& pool) override {
    const ImageView view = ImageView::take(pool, DType::uint8, extent());
    guard_.run([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_strip_alpha(png_);
      png_set_gray_to_rgb(png_);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      for (int pass = 0; pass < passes; ++pass) {
        for (std::int64_t y = 0; y < view.extent.height; ++y)
          png_read_row(png_, view.row_u8(y), nullptr);
      }
      png_read_end(png_, nullptr);
    });
    return view.cropped(region);
  }

 private:
  [[noreturn]] static void on_error(png_structp png, png_const_charp message) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->guard_.fail(message);
  }

  static void on_read(png_structp png, png_bytep destination, std::size_t size) {
    std::span<const std::uint8_t>& unread = static_cast<PngDecoder*>(png_get_io_ptr(png))->unread_;
    if (size > unread.size()) png_error(png, "the file is truncated");
    std::copy_n(unread.begin(), size, destination);
    unread = unread.subspan(size);
  }

  std::span<const std::uint8_t> unread_;
  JumpGuard guard_{"cannot decode the PNG"};
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
};

}  // namespace

std::unique_ptr<ImageDecoder> open_png(std::span<const std::uint8_t> file) {
  auto decoder = std::make_unique<PngDecoder>(file);
  decoder->read_header();
  return decoder;
}

}  // namespace headrace

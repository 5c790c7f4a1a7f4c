#include <png.h>

#include <algorithm>

#include "operators/codecs/file_decoder.h"
#include "operators/codecs/jump_guard.h"

namespace headrace {
namespace {

class PngDecoder final : public FileDecoder {
 public:
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  Extent read_header(std::span<const std::uint8_t> file) override {
    unread_ = file;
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
    return {png_get_image_width(png_, info_), png_get_image_height(png_, info_)};
  }

  int orientation() const override {
    png_uint_32 size = 0;
    png_bytep data = nullptr;
    png_get_eXIf_1(png_, info_, &size, &data);
    return exif_orientation({data, size});
  }

  // Decodes all of it, since only the whole stream can be checked.
  StoredPixels read_stored(Region region, BufferPool& pool) override {
    const bool as_stored = options().kind == PixelKind::indices;
    const int type = png_get_color_type(png_, info_);
    const bool has_colours =
        (type & PNG_COLOR_MASK_COLOR) != 0 && (!as_stored || type != PNG_COLOR_TYPE_PALETTE);
    const bool is_rgb = has_colours || options().kind == PixelKind::rgb;
    const ImageView view =
        ImageView::take(pool, png_get_bit_depth(png_, info_) == 16 ? DType::uint16 : DType::uint8,
                        {extent().width, extent().height, is_rgb ? 3 : 1});
    guard_.run([&] {
      as_stored ? png_set_packing(png_) : png_set_expand(png_);
      png_set_swap(png_);
      png_set_strip_alpha(png_);
      if (is_rgb) png_set_gray_to_rgb(png_);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      for (int pass = 0; pass < passes; ++pass) {
        for (std::int64_t y = 0; y < view.extent.height; ++y)
          png_read_row(png_, view.row_u8(y), nullptr);
      }
      png_read_end(png_, nullptr);
    });
    return {view.cropped(region)};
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

std::unique_ptr<FileDecoder> make_png_decoder() { return std::make_unique<PngDecoder>(); }

}  // namespace headrace

#include <png.h>

#include <algorithm>

#include "formats/image/file_decoder.h"
#include "formats/image/png_chunks.h"
#include "formats/jump_guard.h"

namespace headrace {
namespace {

class PngDecoder final : public FileDecoder {
 public:
  PngDecoder() : FileDecoder("PNG") {}
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  Extent read_header(std::span<const std::uint8_t> file) override {
    unread_ = file;
    guard_.run([&] {
      png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning);
      info_ = png_create_info_struct(png_);
      if (info_ == nullptr) guard_.fail("out of memory");
      png_set_read_fn(png_, this, on_read);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // FileDecoder checks the size.
      // Text and profiles can inflate to any size, and libpng needs none of them.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_crc_action(png_, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
      png_read_info(png_, info_);
    });
    chunks_ = PngChunks::of(as_text(file));
    return {png_get_image_width(png_, info_), png_get_image_height(png_, info_)};
  }

  int orientation() const override { return chunks_.orientation; }

  // Decodes the whole image, since the checksums cover only the whole stream, but keeps only the
  // region's rows.
  StoredPixels read_stored(Region region, BufferPool& pool) override {
    if (chunks_.is_cut_short) fail("the file is truncated");
    if (!chunks_.has_end) note_damage("its last chunk, IEND, is missing");
    const bool as_stored = options().kind == PixelKind::indices;
    const int type = png_get_color_type(png_, info_);
    const bool has_colours =
        (type & PNG_COLOR_MASK_COLOR) != 0 && (!as_stored || type != PNG_COLOR_TYPE_PALETTE);
    const bool is_rgb = has_colours || options().kind == PixelKind::rgb;
    const ImageView view =
        ImageView::take(pool, png_get_bit_depth(png_, info_) == 16 ? DType::uint16 : DType::uint8,
                        {extent().width, region.height, is_rgb ? 3 : 1});
    constexpr std::int64_t kWidestPixelBytes = 8;
    const auto two_rows = pool.reserve(2 * kWidestPixelBytes * extent().width);
    reads_pixels_ = true;
    guard_.run([&] {
      as_stored ? png_set_packing(png_) : png_set_expand(png_);
      png_set_swap(png_);
      png_set_strip_alpha(png_);
      if (is_rgb) png_set_gray_to_rgb(png_);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      for (int pass = 0; pass < passes; ++pass) {
        for (std::int64_t y = -region.y; y < extent().height - region.y; ++y)
          png_read_row(png_, y >= 0 && y < region.height ? view.row_u8(y) : nullptr, nullptr);
      }
      // Reading the last row has verified the pixels' checksums. This verifies those of later
      // chunks.
      if (options().strict && chunks_.has_end) png_read_end(png_, nullptr);
    });
    return {view.cropped(region.moved(0, -region.y))};
  }

 private:
  static void on_warning(png_structp png, png_const_charp message) {
    auto& self = *static_cast<PngDecoder*>(png_get_error_ptr(png));
    if (self.reads_pixels_) self.note_damage(message);
  }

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
  PngChunks chunks_;
  bool reads_pixels_ = false;
  JumpGuard guard_{"cannot decode the PNG"};
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
};

}  // namespace

std::unique_ptr<FileDecoder> make_png_decoder() { return std::make_unique<PngDecoder>(); }

}  // namespace headrace

#include <cstdio>  // jpeglib.h needs it first.

#include <jpeglib.h>
// This must come second, since its codes depend on the version that jpeglib.h defines.
#include <jerror.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>
#include <utility>

#include "core/counters.h"
#include "formats/image/colour_models.h"
#include "formats/image/file_decoder.h"
#include "formats/image/orientation.h"
#include "formats/jpeg/baseline_file.h"
#include "formats/jpeg/markers.h"
#include "formats/jump_guard.h"

namespace headrace {
namespace {

using namespace std::string_view_literals;

// Encoders write about ten scans. Each costs a pass over the image however few bytes it has, so a
// small file with very many could take very long.
constexpr int kMaxScans = 500;
constexpr const char* kDeepSamples = "12-bit JPEGs are not read";

// Widens a range by `margin` on both sides, and then to a length of at least `least`. The range
// stays within [0, whole).
void grow(std::int64_t& begin, std::int64_t& size, std::int64_t margin, std::int64_t least,
          std::int64_t whole) {
  const std::int64_t first = std::max<std::int64_t>(begin - margin, 0);
  const std::int64_t end = std::min(std::max(begin + size + margin, first + least), whole);
  begin = std::max<std::int64_t>(std::min(first, end - least), 0);
  size = end - begin;
}

// libjpeg reads the header. The pixels come from our own decoder if that takes the file, and
// otherwise from libjpeg, which does as little as the region allows.
//
// These shortcuts must not change which files are bad. A file is bad if Pillow refuses it,
// whichever region is asked for and whether or not it has a crop index. Pillow refuses a file whose
// data runs out before the last pixel, or that has a marker which libjpeg cannot take. Neither can
// happen if `ends_cleanly` holds, so only the other files have to be read to their end.
class JpegDecoder final : public FileDecoder {
 public:
  JpegDecoder() : FileDecoder("JPEG") {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    progress_.progress_monitor = on_progress;
  }
  ~JpegDecoder() override { jpeg_destroy_decompress(&info_); }

  Extent read_header(std::span<const std::uint8_t> file) override {
    guard_.run([&] {
      jpeg_create_decompress(&info_);
      info_.progress = &progress_;
      jpeg_mem_src(&info_, file.data(), file.size());
      jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&info_, TRUE);
      has_many_scans_ = jpeg_has_multiple_scans(&info_) != 0;
    });
    // Older releases of libjpeg-turbo fail on a 12-bit header, but from release 3 on it is
    // accepted.
    if (info_.data_precision != 8) fail(kDeepSamples);
    file_ = file;
    orientation_ = read_orientation();
    check_image_size(info_.image_width, info_.image_height, options().max_pixels);
    const std::int64_t shorter = std::min(info_.image_width, info_.image_height);
    const std::int64_t least = options().downscale_to;
    while (least > 0 && shrink_ < 8 && shorter / (2 * shrink_) >= least) shrink_ *= 2;
    return {shrunk(info_.image_width), shrunk(info_.image_height)};
  }

  int orientation() const override { return orientation_; }

  std::optional<BaselineRegion> as_baseline(Region wanted) override {
    if (!gives_rgb_bytes() || !is_for_own_decoder()) return std::nullopt;
    return BaselineRegion{baseline(), wanted};
  }

  bool read_bands(Region region, BufferPool& pool, const BandSink& sink) override {
    if (!gives_rgb_bytes() || !is_for_own_decoder()) return false;
    has_refused_ = !baseline()->read_bands(region, pool, sink);
    return !has_refused_;
  }

  std::optional<JpegCutout> as_plain_jpeg(Region wanted, BufferPool& pool) override {
    // A file that may be bad is not handed on either, since only this decoder judges it as Pillow
    // does.
    if (!gives_rgb_bytes() || shrink_ > 1 || info_.arith_code != 0 ||
        (info_.jpeg_color_space != JCS_YCbCr && info_.jpeg_color_space != JCS_GRAYSCALE) ||
        must_read_to_end()) {
      return std::nullopt;
    }
    // The cutout gets a margin, since other decoders may look further for chroma, and a least size,
    // since hardware may refuse a tiny image.
    constexpr std::int64_t kMargin = 4;
    constexpr std::int64_t kLeastSide = 64;
    grow(wanted.x, wanted.width, kMargin, kLeastSide, extent().width);
    grow(wanted.y, wanted.height, kMargin, kLeastSide, extent().height);
    return cut(wanted, pool).value_or(JpegCutout{file_, {0, 0, extent().width, extent().height}});
  }

  StoredPixels read_stored(Region region, BufferPool& pool) override {
    std::optional<ImageView> own = read_with_own_decoder(region, pool);
    ImageView view = own ? std::move(*own) : read_with_libjpeg(region, pool);
    if (info_.num_components == 4) cmyk_to_rgb(view, true);
    if (info_.num_components == 1 && options().kind != PixelKind::rgb) view.extent.channels = 1;
    return {view};
  }

 private:
  std::int64_t shrunk(std::int64_t size) const { return (size + shrink_ - 1) / shrink_; }

  int read_orientation() const {
    std::string_view exif;
    std::string_view xmp;
    for (const auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view text = as_text({marker->data, marker->data_length});
      if (exif.empty() && text.starts_with("Exif\0\0"sv)) exif = text;
      if (text.starts_with("http://ns.adobe.com/xap/1.0/\0"sv)) xmp = text;
    }
    return orientation_in(exif, xmp);
  }

  bool gives_rgb_bytes() const {
    return options().kind == PixelKind::rgb && dtype() == DType::uint8;
  }

  // This and `baseline` look at the bytes that libjpeg has not read yet, so their first calls must
  // come before it starts to decode. They are put off since a caller may want only the header.
  bool must_read_to_end() {
    // If the first scan does not start at the DC value (Ss is not 0), the file is lossless. Only
    // libjpeg-turbo 3 reads those, and it cannot read just a part.
    if (!must_read_to_end_) {
      must_read_to_end_ =
          options().strict || info_.Ss != 0 ||
          !jpeg::ends_cleanly({info_.src->next_input_byte, info_.src->bytes_in_buffer},
                              has_many_scans_);
    }
    return *must_read_to_end_;
  }

  // Null if the file is of another kind.
  jpeg::BaselineFile* baseline() {
    if (baseline_ || options().libjpeg_only || must_read_to_end()) return baseline_.get();
    if (std::optional<jpeg::Layout> layout = jpeg::Layout::of(info_))
      baseline_ = std::make_unique<jpeg::BaselineFile>(file_, std::move(*layout), options());
    return baseline_.get();
  }

  bool is_for_own_decoder() { return shrink_ == 1 && !has_refused_ && baseline() != nullptr; }

  std::optional<ImageView> read_with_own_decoder(Region region, BufferPool& pool) {
    if (!is_for_own_decoder()) return std::nullopt;
    const ImageView view = take_rows(region.width, region.height, pool);
    const bool is_done =
        baseline()->read_bands(region, pool, [&](const ImageView& band, std::int64_t top) {
          for (std::int64_t y = 0; y < band.extent.height; ++y)
            std::memcpy(view.row_u8(top + y), band.row_u8(y), view.row_bytes);
        });
    return is_done ? std::optional(view) : std::nullopt;
  }

  ImageView read_with_libjpeg(Region region, BufferPool& pool) {
    if (options().counters != nullptr) options().counters->add("jpegs_left_to_libjpeg");
    if (must_read_to_end() || has_many_scans_)
      return decode_in_full_rows(region, must_read_to_end(), pool);
    const std::optional<JpegCutout> cutout = cut(with_context(region), pool);
    if (cutout) {
      region = region.moved(-cutout->covers.x / shrink_, -cutout->covers.y / shrink_);
      reopen(cutout->file);
    }
    return decode_region(region, pool);
  }

  // The part of the image that a cutout must hold for `region` to decode to the same pixels. It
  // adds the neighbours that chroma upsampling reads (see `start`), and undoes `shrink_`.
  Region with_context(Region region) const {
    const std::int64_t across = info_.max_h_samp_factor;
    const std::int64_t down = info_.max_v_samp_factor;
    grow(region.x, region.width, across > 1 ? across : 0, 3 * across, extent().width);
    grow(region.y, region.height, down > 1 ? down : 0, 0, extent().height);
    return {region.x * shrink_, region.y * shrink_, region.width * shrink_,
            region.height * shrink_};
  }

  std::optional<JpegCutout> cut(Region wanted, BufferPool& pool) {
    return baseline() == nullptr ? std::nullopt : baseline()->cut(wanted, pool);
  }

  void reopen(std::span<const std::uint8_t> file) {
    guard_.run([&] {
      jpeg_abort_decompress(&info_);
      jpeg_mem_src(&info_, file.data(), file.size());
      jpeg_read_header(&info_, TRUE);
    });
  }

  // Takes an RGB image with four bytes a pixel. It has a spare row at the end, which lets vector
  // loads run past the last pixel.
  static ImageView take_rows(std::int64_t width, std::int64_t height, BufferPool& pool) {
    ImageView view = ImageView::take(pool, DType::uint8, {width, height + 1, 4});
    view.extent = {width, height, 3};
    return view;
  }

  // With many scans, libjpeg holds every coefficient of the image until the last has come.
  std::int64_t coefficient_bytes() const {
    std::int64_t blocks = 0;
    for (const jpeg_component_info& component : std::span(info_.comp_info, info_.num_components)) {
      blocks += std::int64_t{component.width_in_blocks + component.h_samp_factor} *
                (component.height_in_blocks + component.v_samp_factor);
    }
    return has_many_scans_ ? blocks * std::int64_t{sizeof(JBLOCK)} : 0;
  }

  void start_decompress() {
    info_.scale_denom = shrink_;
    info_.out_color_space = info_.num_components == 4 ? JCS_CMYK : JCS_EXT_RGBX;
    guard_.run([&] { jpeg_start_decompress(&info_); });
  }

  // The slow path, which decodes every row from the top at its full width. libjpeg smooths the
  // blocks of an incomplete progressive image, and does so differently at the edge of a crop, so
  // nothing may be skipped. Rows outside the region are written to the spare row.
  ImageView decode_in_full_rows(Region region, bool to_end, BufferPool& pool) {
    const ImageView view = take_rows(extent().width, region.height, pool);
    const auto coefficients = pool.reserve(coefficient_bytes());
    start_decompress();
    if (std::cmp_not_equal(info_.output_width, extent().width))
      fail("a lossless JPEG cannot be downscaled");
    const std::int64_t end = to_end ? extent().height - region.y : region.height;
    guard_.run([&] {
      for (std::int64_t y = -region.y; y < end;) {
        JSAMPROW row = view.row_u8(y >= 0 && y < region.height ? y : region.height);
        y += jpeg_read_scanlines(&info_, &row, 1);
      }
      has_all_pixels_ = true;
      to_end ? static_cast<void>(jpeg_finish_decompress(&info_)) : jpeg_abort_decompress(&info_);
    });
    return view.cropped(region.moved(0, -region.y));
  }

  // The faster path, for a file with one scan that ends cleanly.
  ImageView decode_region(Region region, BufferPool& pool) {
    const Region decoded = start(region);
    const ImageView view = take_rows(decoded.width, decoded.height, pool);
    std::vector<JSAMPROW> rows(decoded.height);
    for (std::int64_t y = 0; y < decoded.height; ++y) rows[y] = view.row_u8(y);
    guard_.run([&] {
      if (decoded.y > 0) jpeg_skip_scanlines(&info_, decoded.y);
      for (std::size_t y = 0; y < rows.size();)
        y += jpeg_read_scanlines(&info_, &rows[y], rows.size() - y);
    });
    return view.cropped({region.x - decoded.x, region.y - decoded.y, region.width, region.height});
  }

  // Starts decompression, and returns the region that libjpeg will decode, which holds `wanted`.
  Region start(Region wanted) {
    start_decompress();
    // When libjpeg scales an image with a sampling factor of 4, it may both enlarge a channel's
    // blocks and upsample them. Its cropping then takes that channel for half as wide as it is, so
    // such an image is decoded at full width.
    if (shrink_ > 1 && std::max(info_.max_h_samp_factor, info_.max_v_samp_factor) == 4)
      return {0, wanted.y, info_.output_width, wanted.height};

    // Chroma upsampling treats the sides of the decoded region as the image's, and switches to
    // another method if the region is only a few pixels wide. The margin keeps both from changing
    // the wanted pixels.
    const std::int64_t margin = info_.max_h_samp_factor > 1 ? 3 * info_.max_h_samp_factor : 0;
    auto left = static_cast<JDIMENSION>(std::max<std::int64_t>(wanted.x - margin, 0));
    auto width = static_cast<JDIMENSION>(
        std::min<std::int64_t>(wanted.x + wanted.width + margin, info_.output_width) - left);
    guard_.run([&] { jpeg_crop_scanline(&info_, &left, &width); });
    return {left, wanted.y, width, wanted.height};
  }

  static JpegDecoder& self(j_common_ptr info) {
    return *static_cast<JpegDecoder*>(info->client_data);
  }

  static std::array<char, JMSG_LENGTH_MAX> message_of(j_common_ptr info) {
    std::array<char, JMSG_LENGTH_MAX> message{};
    info->err->format_message(info, message.data());
    return message;
  }

  [[noreturn]] static void on_error(j_common_ptr info) {
    const int code = info->err->msg_code;
    // libjpeg ran into the memory limit that the variable JPEGMEM sets. That is not the file's
    // fault.
    if (code == JERR_NO_BACKING_STORE) errno = ENOMEM;
    if (code == JERR_BAD_PRECISION) self(info).guard_.fail(kDeepSamples);
    if (code == JERR_EMPTY_IMAGE && self(info).info_.image_height == 0)
      self(info).guard_.fail("JPEGs whose height follows the data (DNL) are not read");
    self(info).guard_.fail(message_of(info).data());
  }

  static void on_message(j_common_ptr info, int level) {
    if (level >= 0) return;  // It is a trace message, not a warning.
    if (info->err->msg_code == JWRN_JPEG_EOF && !self(info).has_all_pixels_)
      self(info).guard_.fail("the file is truncated");
    if (self(info).options().strict) self(info).note_damage(message_of(info).data());
  }

  static void on_progress(j_common_ptr info) {
    if (self(info).info_.input_scan_number > kMaxScans)
      self(info).guard_.fail("it has more than the limit of 500 scans");
  }

  std::span<const std::uint8_t> file_;
  int orientation_ = 1;
  bool has_many_scans_ = false;
  bool has_all_pixels_ = false;
  std::optional<bool> must_read_to_end_;
  std::unique_ptr<jpeg::BaselineFile> baseline_;
  bool has_refused_ = false;  // Our own decoder has tried, and failed.
  std::int64_t shrink_ = 1;   // 1, 2, 4 or 8.
  JumpGuard guard_{"cannot decode the JPEG"};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  jpeg_decompress_struct info_{};
};

}  // namespace

std::unique_ptr<FileDecoder> make_jpeg_decoder() { return std::make_unique<JpegDecoder>(); }

}  // namespace headrace

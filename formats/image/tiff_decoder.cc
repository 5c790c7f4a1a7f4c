#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <optional>

#include "formats/image/colour_models.h"
#include "formats/image/file_decoder.h"
#include "formats/image/orientation.h"
#include "formats/image/tiff_file.h"

namespace headrace {
namespace {

// Decodes the first page of a TIFF. TiffFile reads its raw samples, which is TIFF's word for the
// values of a pixel, and this class interprets them as grey, palette indices or colours.
class TiffDecoder final : public FileDecoder {
 public:
  TiffDecoder() : FileDecoder("TIFF") {}

  int orientation() const override {
    std::uint16_t tagged = 0;
    if (TIFFGetField(file_->handle(), TIFFTAG_ORIENTATION, &tagged) != 0) return tagged;
    std::uint32_t size = 0;
    const char* xmp = nullptr;
    TIFFGetField(file_->handle(), TIFFTAG_XMLPACKET, &size, &xmp);
    return orientation_in("", {xmp, size});
  }

 private:
  Extent read_header(std::span<const std::uint8_t> file) override {
    file_ = std::make_unique<TiffFile>(file);
    bits_ = file_->field(TIFFTAG_BITSPERSAMPLE);
    samples_ = file_->field(TIFFTAG_SAMPLESPERPIXEL);
    colours_ = file_->field(TIFFTAG_PHOTOMETRIC);
    return file_->extent();
  }

  StoredPixels read_stored(Region region, BufferPool& pool) override {
    StoredPixels stored = read_page(pool);
    if (*file_->warning() != '\0') note_damage(file_->warning());
    stored.view = stored.view.cropped(region);
    return stored;
  }

  StoredPixels read_page(BufferPool& pool) {
    const int format = file_->field(TIFFTAG_SAMPLEFORMAT);
    const bool is_unsigned = format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID;
    const bool is_grey = colours_ == PHOTOMETRIC_MINISBLACK || colours_ == PHOTOMETRIC_MINISWHITE ||
                         (colours_ == PHOTOMETRIC_YCBCR && samples_ == 1);
    if (is_grey || colours_ == PHOTOMETRIC_PALETTE) expect_one_band();
    if (is_grey && (!is_unsigned || bits_ > 16)) return {read_numbers(format, pool)};
    const bool is_known_depth =
        (bits_ <= 16 && std::has_single_bit<unsigned>(bits_)) || (is_grey && bits_ == 12);
    if (!is_unsigned || !is_known_depth) refuse_samples(format);
    if (is_grey) return read_grey(pool);
    if (colours_ == PHOTOMETRIC_PALETTE && bits_ <= 8)
      return {read_channels(1, pool), read_palette()};
    return {read_colours(pool)};
  }

  [[noreturn]] void refuse_samples(int format) const {
    const char* kind = format == SAMPLEFORMAT_INT ? "signed integers" : "integers";
    fail(fmt::format("pixels of {} samples that are {}-bit {} are not read", samples_, bits_,
                     format == SAMPLEFORMAT_IEEEFP ? "floats" : kind));
  }

  // The kind of the first sample after the colours, such as alpha.
  int first_extra() const {
    std::uint16_t count = 0;
    const std::uint16_t* kinds = nullptr;
    TIFFGetField(file_->handle(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
    return count > 0 ? kinds[0] : EXTRASAMPLE_UNSPECIFIED;
  }

  // Files from satellites and microscopes often declare many bands as grey. Decoding only the first
  // would silently lose the rest, so they are refused. One extra sample for alpha is allowed.
  void expect_one_band() const {
    const bool is_padded =
        colours_ == PHOTOMETRIC_PALETTE || first_extra() != EXTRASAMPLE_UNSPECIFIED;
    if (samples_ > (is_padded ? 2 : 1)) refuse_bands("grey");
  }

  [[noreturn]] void refuse_bands(std::string_view model) const {
    fail(fmt::format("it has {} bands, but calls them {}; keep such data in .npy files", samples_,
                     model));
  }

  ImageView read_channels(std::int64_t channels, BufferPool& pool, std::optional<DType> type = {}) {
    ImageView view = ImageView::take(pool, type.value_or(bits_ > 8 ? DType::uint16 : DType::uint8),
                                     {extent().width, extent().height, channels});
    file_->read_samples(view, pool);
    return view;
  }

  // Drops alpha, and undoes it first if the colours were multiplied by it.
  ImageView read_opaque(std::int64_t channels, BufferPool& pool) {
    if (samples_ == channels || first_extra() != EXTRASAMPLE_ASSOCALPHA || bits_ % 8 != 0)
      return read_channels(channels, pool);
    ImageView view = read_channels(channels + 1, pool);
    if (bits_ == 16 && dtype() == DType::uint8) view = high_bytes(view);
    divide_by_alpha(view);
    view.extent.channels = channels;
    return view;
  }

  StoredPixels read_grey(BufferPool& pool) {
    StoredPixels stored{read_opaque(1, pool)};
    const bool is_inverted = colours_ == PHOTOMETRIC_MINISWHITE;
    if (stored.view.dtype == DType::uint8) {
      if (bits_ < 8 || is_inverted) stored.palette = grey_ramp((1 << std::min(bits_, 8)) - 1);
      if (is_inverted) std::ranges::reverse(stored.palette);
    } else if (options().kind != PixelKind::indices && (is_inverted || bits_ == 12)) {
      for (std::int64_t y = 0; y < extent().height; ++y) {
        for (std::int64_t x = 0; x < extent().width; ++x) {
          auto& value = *reinterpret_cast<std::uint16_t*>(stored.view.at(x, y));
          if (bits_ == 12) value = value << 4 | value >> 8;
          if (is_inverted) value = ~value;
        }
      }
    }
    return stored;
  }

  // Reads signed, 32-bit and float samples, as masks and Pillow's modes I and F are saved. These
  // have no natural range to scale from, so their values are kept as they are. A value that does
  // not fit the output's type makes the file bad, whereas Pillow would clip it. Signed bytes are an
  // exception, and are read as unsigned.
  ImageView read_numbers(int format, BufferPool& pool) {
    std::optional<DType> type;
    if (format == SAMPLEFORMAT_INT && bits_ == 8) return read_channels(1, pool);
    if (format == SAMPLEFORMAT_INT && bits_ == 16) type = DType::int16;
    if (format == SAMPLEFORMAT_INT && bits_ == 32) type = DType::int32;
    if (format == SAMPLEFORMAT_UINT && bits_ == 32) type = DType::uint32;
    if (format == SAMPLEFORMAT_IEEEFP && bits_ == 32) type = DType::float32;
    if (!type) refuse_samples(format);
    ImageView fitted = ImageView::take(pool, dtype(), {extent().width, extent().height, 1});
    Tensor row_buffer = pool.take(DType::float64, {extent().width});
    const std::span<double> row = row_buffer.mutable_values<double>();
    const ImageView numbers = read_channels(1, pool, type);
    const double largest = dtype() == DType::uint8 ? UINT8_MAX : UINT16_MAX;
    for (std::int64_t y = 0; y < extent().height; ++y) {
      numbers.load_row(y, row);
      for (const double value : row) {
        if (value >= 0 && value <= largest && value == std::floor(value)) continue;
        fail(fmt::format("its samples are {}, and the value {} does not fit {}", name_of(*type),
                         value, name_of(dtype())));
      }
      fitted.store_row(y, row);
    }
    return fitted;
  }

  ImageView read_colours(BufferPool& pool) {
    constexpr int kMostSamples = 6;  // Pillow's limit. Any more are taken for bands of data.
    if (samples_ > kMostSamples) refuse_bands("colours");
    if (colours_ == PHOTOMETRIC_RGB && bits_ >= 8 && samples_ >= 3) return read_opaque(3, pool);
    if (colours_ == PHOTOMETRIC_SEPARATED && bits_ >= 8 && samples_ >= 4) {
      ImageView view = bits_ == 16 ? high_bytes(read_channels(4, pool)) : read_channels(4, pool);
      cmyk_to_rgb(view, false);
      view.extent.channels = 3;
      return view;
    }
    const bool is_lab = colours_ == PHOTOMETRIC_CIELAB && bits_ == 8 && samples_ >= 3;
    if (!is_lab && !is_plain_ycbcr()) return file_->read_as_rgb(pool);
    ImageView view = read_channels(3, pool);
    is_lab ? lab_to_rgb(view) : ycbcr_to_rgb(view);
    return view;
  }

  // Whether it is uncompressed YCbCr without subsampling. Pillow converts that kind itself and
  // leaves all other YCbCr to libtiff, so this decoder does the same to get the same pixels.
  bool is_plain_ycbcr() const {
    if (colours_ != PHOTOMETRIC_YCBCR || bits_ != 8 || samples_ != 3 ||
        file_->field(TIFFTAG_COMPRESSION) != COMPRESSION_NONE)
      return false;
    std::uint16_t across = 0;
    std::uint16_t down = 0;
    TIFFGetFieldDefaulted(file_->handle(), TIFFTAG_YCBCRSUBSAMPLING, &across, &down);
    return across == 1 && down == 1;
  }

  StoredPixels::Palette read_palette() const {
    std::array<std::uint16_t*, 3> maps{};
    if (TIFFGetField(file_->handle(), TIFFTAG_COLORMAP, maps.data(), &maps[1], &maps[2]) == 0)
      fail("its palette is missing");
    StoredPixels::Palette palette(1 << bits_);
    for (std::size_t index = 0; index < palette.size(); ++index) {
      for (int channel = 0; channel < 3; ++channel)
        palette[index][channel] = maps[channel][index] >> 8;
    }
    return palette;
  }

  std::unique_ptr<TiffFile> file_;
  int bits_ = 0;
  int samples_ = 0;  // Per pixel.
  int colours_ = 0;  // The photometric interpretation.
};

}  // namespace

std::unique_ptr<FileDecoder> make_tiff_decoder() { return std::make_unique<TiffDecoder>(); }

}  // namespace headrace

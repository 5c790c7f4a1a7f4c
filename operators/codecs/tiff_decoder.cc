#include <fmt/format.h>
#include <tiffio.h>

#include <bit>
#include <cstring>

#include "core/error.h"
#include "operators/codecs/file_decoder.h"
#include "operators/codecs/memory_file.h"

namespace headrace {
namespace {

constexpr tmsize_t kLargestAllocation = tmsize_t{2} << 30;

// Reads the first page.
class TiffDecoder final : public FileDecoder {
 public:
  ~TiffDecoder() override {
    if (tiff_ != nullptr) TIFFClose(tiff_);
  }

  int orientation() const override { return std::clamp(field(TIFFTAG_ORIENTATION), 1, 8); }

 private:
  template <typename T = std::uint16_t>
  auto field(std::uint32_t tag) const -> decltype(+T()) {
    T value = 0;
    TIFFGetFieldDefaulted(tiff_, tag, &value);
    return value;
  }

  [[noreturn]] void fail(const std::string& reason = "") const {
    throw SampleError("cannot decode the TIFF: " + (reason.empty() ? message_.data() : reason));
  }

  static int on_error(TIFF*, void* user, const char*, const char* format, va_list arguments) {
    auto& message = static_cast<TiffDecoder*>(user)->message_;
    std::vsnprintf(message.data(), message.size(), format, arguments);
    return 1;
  }

  Extent read_header(std::span<const std::uint8_t> file) override {
    file_.bytes = file;
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    if (!options) throw std::bad_alloc();
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kLargestAllocation);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    tiff_ = TIFFClientOpenExt(
        "", "rm", &file_,
        [](thandle_t from, void* to, tmsize_t size) { return MemoryFile::of(from).read(to, size); },
        [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; },
        [](thandle_t from, toff_t offset, int whence) -> toff_t {
          return MemoryFile::of(from).seek(static_cast<std::int64_t>(offset), whence);
        },
        [](thandle_t) { return 0; },
        [](thandle_t from) -> toff_t { return MemoryFile::of(from).bytes.size(); }, nullptr,
        nullptr, options.get());
    if (tiff_ == nullptr) fail();
    return {field<std::uint32_t>(TIFFTAG_IMAGEWIDTH), field<std::uint32_t>(TIFFTAG_IMAGELENGTH)};
  }

  StoredPixels read_stored(Region region, BufferPool& pool) override {
    const int bits = field(TIFFTAG_BITSPERSAMPLE);
    const int format = field(TIFFTAG_SAMPLEFORMAT);
    if (bits > 16 || !std::has_single_bit<unsigned>(bits) ||
        (format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID)) {
      fail(fmt::format("its samples are {}-bit {}; only unsigned ones of 1, 2, 4, 8 or 16 are read",
                       bits, format == SAMPLEFORMAT_IEEEFP ? "floats" : "integers"));
    }
    const int colours = field(TIFFTAG_PHOTOMETRIC);
    const bool is_rgb =
        colours == PHOTOMETRIC_RGB && bits >= 8 && field(TIFFTAG_SAMPLESPERPIXEL) >= 3;
    const bool is_grey = colours == PHOTOMETRIC_MINISBLACK || colours == PHOTOMETRIC_MINISWHITE;
    if (!is_rgb && !is_grey && (colours != PHOTOMETRIC_PALETTE || bits > 8))
      return {read_as_rgb(pool).cropped(region)};

    StoredPixels stored{ImageView::take(pool, bits == 16 ? DType::uint16 : DType::uint8,
                                        {extent().width, extent().height, is_rgb ? 3 : 1})};
    read_pieces(bits, stored.view, pool);
    if (colours == PHOTOMETRIC_PALETTE) stored.palette = read_palette(bits);
    if (is_grey && bits <= 8) stored.palette = grey_ramp((1 << bits) - 1);
    if (colours == PHOTOMETRIC_MINISWHITE) invert(stored);
    stored.view = stored.view.cropped(region);
    return stored;
  }

  static void invert(StoredPixels& stored) {
    std::ranges::reverse(stored.palette);
    if (!stored.palette.empty()) return;
    for (std::byte* byte = stored.view.origin; byte != stored.view.owner_end; ++byte)
      *byte = ~*byte;
  }

  StoredPixels::Palette read_palette(int bits) const {
    std::array<std::uint16_t*, 3> maps{};
    if (TIFFGetField(tiff_, TIFFTAG_COLORMAP, maps.data(), &maps[1], &maps[2]) == 0)
      fail("its palette is missing");
    StoredPixels::Palette palette(1 << bits);
    for (std::size_t index = 0; index < palette.size(); ++index) {
      for (int channel = 0; channel < 3; ++channel)
        palette[index][channel] = maps[channel][index] >> 8;
    }
    return palette;
  }

  // A piece is a tile or a strip, of all channels or of one.
  void read_pieces(int bits, const ImageView& image, BufferPool& pool) const {
    const bool is_tiled = TIFFIsTiled(tiff_) != 0;
    const bool is_planar = field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    const auto [width, height, channels] = image.extent;
    const std::int64_t across = is_tiled ? field<std::uint32_t>(TIFFTAG_TILEWIDTH) : width;
    const std::int64_t down =
        field<std::uint32_t>(is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
    const tmsize_t piece_bytes = is_tiled ? TIFFTileSize(tiff_) : TIFFStripSize(tiff_);
    if (across < 1 || down < 1 || piece_bytes < 1 || piece_bytes > kLargestAllocation)
      fail("the size of its tiles or strips is out of range");
    Piece piece{pool.take(piece_bytes), is_tiled ? TIFFTileRowSize(tiff_) : TIFFScanlineSize(tiff_),
                bits, is_planar ? 1 : field(TIFFTAG_SAMPLESPERPIXEL)};
    for (int plane = 0; plane < (is_planar ? channels : 1); ++plane) {
      for (std::int64_t top = 0; top < height; top += down) {
        for (std::int64_t left = 0; left < width; left += across) {
          void* buffer = piece.bytes.get();
          const tmsize_t count =
              is_tiled
                  ? TIFFReadTile(tiff_, buffer, left, top, 0, plane)
                  : TIFFReadEncodedStrip(tiff_, TIFFComputeStrip(tiff_, top, plane), buffer, -1);
          ImageView target = image.cropped(
              {left, top, std::min(across, width - left), std::min(down, height - top)});
          if (count < target.extent.height * piece.row_bytes) fail();
          target.origin += plane * target.channel_bytes;
          target.extent.channels = std::min(channels, piece.channels);
          piece.copy_to(target);
        }
      }
    }
  }

  struct Piece {
    Buffer bytes;
    std::int64_t row_bytes;
    int bits;
    std::int64_t channels;

    void copy_to(const ImageView& target) const {
      const auto [width, height, wanted] = target.extent;
      const std::int64_t size = target.channel_bytes;
      std::vector<std::uint8_t> unpacked(bits < 8 ? width * channels : 0);
      for (std::int64_t y = 0; y < height; ++y) {
        const auto* row = reinterpret_cast<const std::uint8_t*>(bytes.get() + y * row_bytes);
        if (bits < 8) unpack_bits(std::exchange(row, unpacked.data()), bits, unpacked);
        if (channels == wanted && target.has_packed_rows()) {
          std::memcpy(target.at(0, y), row, width * wanted * size);
          continue;
        }
        for (std::int64_t x = 0; x < width; ++x)
          std::memcpy(target.at(x, y), row + x * channels * size, wanted * size);
      }
    }
  };

  // For YCbCr, CMYK and the like, which libtiff converts.
  ImageView read_as_rgb(BufferPool& pool) const {
    ImageView view = ImageView::take(pool, DType::uint8, {extent().width, extent().height, 4});
    // Given the file's own orientation, it turns nothing.
    if (TIFFReadRGBAImageOriented(tiff_, view.extent.width, view.extent.height,
                                  reinterpret_cast<std::uint32_t*>(view.origin), orientation(),
                                  1) == 0)
      fail();
    view.extent.channels = 3;
    return view;
  }

  MemoryFile file_;
  std::array<char, 256> message_{"the file is truncated or damaged"};
  TIFF* tiff_ = nullptr;
};

}  // namespace

std::unique_ptr<FileDecoder> make_tiff_decoder() { return std::make_unique<TiffDecoder>(); }

}  // namespace headrace

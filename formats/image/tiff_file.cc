#include "formats/image/tiff_file.h"

#include <cstring>

#include "formats/codec_failure.h"
#include "formats/image/file_decoder.h"

namespace headrace {
namespace {

constexpr tmsize_t kLargestAllocation = tmsize_t{2} << 30;

// A tile or a strip, of all channels or of one.
struct Piece {
  Buffer bytes;
  Buffer unpacked_row;  // For samples that are not whole bytes.
  std::int64_t row_bytes;
  int bits;
  std::int64_t channels;

  const std::byte* row(std::int64_t y, std::int64_t width) const {
    const std::byte* stored = bytes.get() + y * row_bytes;
    if (bits % 8 == 0) return stored;
    const auto* packed = reinterpret_cast<const std::uint8_t*>(stored);
    const auto count = static_cast<std::size_t>(width * channels);
    if (bits < 8) {
      unpack_bits(packed, bits, {reinterpret_cast<std::uint8_t*>(unpacked_row.get()), count});
    } else {  // Two samples of 12 bits share three bytes.
      auto* samples = reinterpret_cast<std::uint16_t*>(unpacked_row.get());
      for (std::size_t index = 0; index < count; ++index) {
        const int pair = packed[index * 3 / 2] << 8 | packed[index * 3 / 2 + 1];
        samples[index] = index % 2 == 0 ? pair >> 4 : pair & 0xfff;
      }
    }
    return unpacked_row.get();
  }

  void copy_to(const ImageView& target) const {
    const auto [width, height, wanted] = target.extent;
    const std::int64_t size = target.channel_bytes;
    for (std::int64_t y = 0; y < height; ++y) {
      const std::byte* samples = row(y, width);
      if (channels == wanted && target.has_packed_rows()) {
        std::memcpy(target.at(0, y), samples, width * wanted * size);
        continue;
      }
      for (std::int64_t x = 0; x < width; ++x)
        std::memcpy(target.at(x, y), samples + x * channels * size, wanted * size);
    }
  }
};

}  // namespace

TiffFile::TiffFile(std::span<const std::uint8_t> bytes) : file_{bytes} {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  if (!options) fail();
  const auto keep = [](TIFF*, void* user, const char*, const char* format, va_list arguments) {
    auto& message = *static_cast<Message*>(user);
    std::vsnprintf(message.data(), message.size(), format, arguments);
    return 1;
  };
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kLargestAllocation);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep, &error_);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), keep, &warning_);
  tiff_.reset(TIFFClientOpenExt(
      "", "rm", &file_,
      [](thandle_t from, void* to, tmsize_t size) { return MemoryFile::of(from).read(to, size); },
      [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; },
      [](thandle_t from, toff_t offset, int whence) -> toff_t {
        return MemoryFile::of(from).seek(static_cast<std::int64_t>(offset), whence);
      },
      [](thandle_t) { return 0; },
      [](thandle_t from) -> toff_t { return MemoryFile::of(from).bytes.size(); }, nullptr, nullptr,
      options.get()));
  if (!tiff_) fail();
  warning_ = {};  // Warnings so far are about tags, such as private ones, and not about pixels.
}

void TiffFile::fail(std::string_view reason) const {
  fail_in_codec("cannot decode the TIFF", reason.empty() ? error_.data() : reason);
}

Extent TiffFile::extent() const {
  return {field<std::uint32_t>(TIFFTAG_IMAGEWIDTH), field<std::uint32_t>(TIFFTAG_IMAGELENGTH)};
}

std::int64_t TiffFile::piece_bytes() const {
  const tmsize_t bytes =
      TIFFIsTiled(handle()) != 0 ? TIFFTileSize(handle()) : TIFFStripSize(handle());
  if (bytes < 1 || bytes > kLargestAllocation)
    fail("the size of its tiles or strips is out of range");
  return bytes;
}

// Estimates what libtiff allocates to read one piece. It copies the compressed bytes. Some codecs
// also hold the decoded piece, which at worst, for a progressive JPEG, takes two bytes a sample.
std::int64_t TiffFile::library_bytes() const {
  const int compression = field(TIFFTAG_COMPRESSION);
  const bool streams = compression == COMPRESSION_NONE || compression == COMPRESSION_LZW ||
                       compression == COMPRESSION_PACKBITS || compression == COMPRESSION_DEFLATE ||
                       compression == COMPRESSION_ADOBE_DEFLATE;
  const std::int64_t copied = std::min(std::ssize(file_.bytes), 2 * piece_bytes());
  return copied + (streams ? 0 : 2 * piece_bytes());
}

// If the file does not list a piece, libtiff gives it the offset 0, and may then decode the file's
// header as pixels.
void TiffFile::expect_every_piece() const {
  const std::uint32_t count =
      TIFFIsTiled(handle()) != 0 ? TIFFNumberOfTiles(handle()) : TIFFNumberOfStrips(handle());
  for (std::uint32_t piece = 0; piece < count; ++piece) {
    if (TIFFGetStrileOffset(handle(), piece) == 0) fail("some of its tiles or strips are missing");
  }
}

// `wanted` is the size of the piece's rows that lie within the image. A tile is always decoded
// whole, so for tiles `buffer` needs room for the rows past the image's edge too.
void TiffFile::read_piece(std::int64_t left, std::int64_t top, int plane, std::int64_t wanted,
                          std::byte* buffer) {
  // Some codecs only warn of missing pixels and leave them unwritten. The buffer comes from a pool,
  // so it is cleared, or another image's pixels would show there.
  std::memset(buffer, 0, wanted);
  const tmsize_t count =
      TIFFIsTiled(handle()) != 0
          ? TIFFReadTile(handle(), buffer, left, top, 0, plane)
          : TIFFReadEncodedStrip(handle(), TIFFComputeStrip(handle(), top, plane), buffer, wanted);
  if (count < wanted) fail();
}

void TiffFile::read_samples(const ImageView& image, BufferPool& pool) {
  expect_every_piece();
  const bool is_tiled = TIFFIsTiled(handle()) != 0;
  const bool is_planar = field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const auto [width, height, channels] = image.extent;
  const std::int64_t across = is_tiled ? field<std::uint32_t>(TIFFTAG_TILEWIDTH) : width;
  const std::int64_t down =
      field<std::uint32_t>(is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
  if (across < 1 || down < 1) fail("the size of its tiles or strips is out of range");
  Piece piece{.bytes = nullptr,
              .unpacked_row = nullptr,
              .row_bytes = is_tiled ? TIFFTileRowSize(handle()) : TIFFScanlineSize(handle()),
              .bits = field(TIFFTAG_BITSPERSAMPLE),
              .channels = is_planar ? 1 : field(TIFFTAG_SAMPLESPERPIXEL)};
  // Many programs write the whole image as one strip. So if a strip's rows have the layout of
  // `image`, it is decoded in place, without a second buffer.
  const bool is_direct = !is_tiled && piece.bits % 8 == 0 && piece.channels == channels &&
                         piece.row_bytes == image.row_bytes;
  if (!is_direct) piece.bytes = pool.take(piece_bytes());
  if (piece.bits % 8 != 0) piece.unpacked_row = pool.take(2 * width * piece.channels);
  const auto reserved = pool.reserve(library_bytes());

  for (int plane = 0; plane < (is_planar ? channels : 1); ++plane) {
    for (std::int64_t top = 0; top < height; top += down) {
      for (std::int64_t left = 0; left < width; left += across) {
        ImageView target = image.cropped(
            {left, top, std::min(across, width - left), std::min(down, height - top)});
        read_piece(left, top, plane, target.extent.height * piece.row_bytes,
                   is_direct ? target.origin : piece.bytes.get());
        target.origin += plane * target.channel_bytes;
        target.extent.channels = std::min(channels, piece.channels);
        if (!is_direct) piece.copy_to(target);
      }
    }
  }
}

ImageView TiffFile::read_as_rgb(BufferPool& pool) {
  expect_every_piece();
  const Extent size = extent();
  ImageView view = ImageView::take(pool, DType::uint8, {size.width, size.height, 4});
  // libtiff decodes one piece of each plane at a time, with the chroma at full size.
  const auto reserved = pool.reserve(library_bytes() + 4 * piece_bytes());
  std::memset(view.origin, 0, size.height * view.row_bytes);
  // Asking for the file's own orientation makes libtiff leave the pixels as they are stored.
  if (TIFFReadRGBAImageOriented(handle(), size.width, size.height,
                                reinterpret_cast<std::uint32_t*>(view.origin),
                                field(TIFFTAG_ORIENTATION), 1) == 0)
    fail();
  view.extent.channels = 3;
  return view;
}

}  // namespace headrace

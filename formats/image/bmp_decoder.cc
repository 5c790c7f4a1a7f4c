#include <fmt/format.h>

#include <bit>
#include <cstring>

#include "formats/image/file_decoder.h"

namespace headrace {
namespace {

constexpr std::int64_t kFileHeaderBytes = 14;
constexpr std::int64_t kMasksEnd = 66;
constexpr std::uint32_t kOs2HeaderBytes = 12;
enum Compression : std::uint8_t { kPlain, kRuns8, kRuns4, kBitFields };

class BmpDecoder final : public FileDecoder {
 public:
  BmpDecoder() : FileDecoder("BMP") {}

 private:
  const std::uint8_t* bytes_at(std::int64_t offset, std::int64_t count) const {
    if (offset + count > std::ssize(file_)) fail("the file is truncated");
    return file_.data() + offset;
  }

  template <typename T>
  T number_at(std::int64_t offset) const {
    T number{};
    std::memcpy(&number, bytes_at(offset, sizeof(T)), sizeof(T));
    return number;
  }

  Extent read_header(std::span<const std::uint8_t> file) override {
    file_ = file;
    header_bytes_ = number_at<std::uint32_t>(14);
    if (header_bytes_ == kOs2HeaderBytes) {
      bits_ = number_at<std::uint16_t>(24);
      return {number_at<std::uint16_t>(18), number_at<std::uint16_t>(20)};
    }
    if (header_bytes_ < 40 || header_bytes_ > 124) fail("its header is of an unknown kind");
    bits_ = number_at<std::uint16_t>(28);
    compression_ = number_at<std::uint32_t>(30);
    const std::int64_t height = number_at<std::int32_t>(22);
    is_top_down_ = height < 0;
    return {number_at<std::int32_t>(18), std::abs(height)};
  }

  StoredPixels read_stored(Region region, BufferPool& pool) override {
    const bool has_palette = bits_ == 1 || bits_ == 2 || bits_ == 4 || bits_ == 8;
    const bool has_runs =
        (compression_ == kRuns8 && bits_ == 8) || (compression_ == kRuns4 && bits_ == 4);
    const bool has_fields = bits_ == 16 || bits_ == 24 || bits_ == 32;
    const bool has_rows = (compression_ == kPlain && (has_palette || has_fields)) ||
                          (compression_ == kBitFields && has_fields);
    if (!has_runs && !has_rows)
      fail(fmt::format("{} bits with compression {} are not read", bits_, compression_));
    const auto [width, height, channels] = extent();
    const std::int64_t start = pixels_offset(has_palette);
    const std::int64_t stride = (width * bits_ + 31) / 32 * 4;
    const std::uint8_t* rows =
        bytes_at(start, has_runs ? 0 : stride * (height - 1) + (width * bits_ + 7) / 8);
    const ImageView image =
        ImageView::take(pool, DType::uint8, {width, height, has_palette ? 1 : 3});
    if (has_runs) read_runs(start, image);
    for (std::int64_t y = 0; !has_runs && y < height; ++y) {
      const std::span<std::uint8_t> row(image.row_u8(is_top_down_ ? y : height - 1 - y),
                                        image.row_bytes);
      has_palette ? unpack_bits(rows + y * stride, bits_, row)
                  : read_fields(rows + y * stride, row);
    }
    return {image.cropped(region), has_palette ? read_palette() : StoredPixels::Palette()};
  }

  std::int64_t entry_bytes() const { return header_bytes_ == kOs2HeaderBytes ? 3 : 4; }

  std::uint32_t palette_size() const {
    const std::uint32_t used = header_bytes_ == kOs2HeaderBytes ? 0 : number_at<std::uint32_t>(46);
    return used == 0 ? 1U << bits_ : used;
  }

  // Where the pixels start. Some programs forget to count the palette in the stated offset, or
  // state 0, and then the offset is worked out from the sizes of the header and the palette.
  std::int64_t pixels_offset(bool has_palette) const {
    const std::int64_t stated = number_at<std::uint32_t>(10);
    const std::int64_t header_end = kFileHeaderBytes + header_bytes_;
    if (stated != 0 && (stated != header_end || !has_palette)) return stated;
    if (has_palette) return header_end + entry_bytes() * palette_size();
    return compression_ == kBitFields ? std::max(header_end, kMasksEnd) : header_end;
  }

  StoredPixels::Palette read_palette() const {
    StoredPixels::Palette palette(std::min(palette_size(), 1U << bits_));
    for (std::int64_t offset = kFileHeaderBytes + header_bytes_; auto& colour : palette) {
      const std::uint8_t* bgr = bytes_at(std::exchange(offset, offset + entry_bytes()), 3);
      colour = {bgr[2], bgr[1], bgr[0]};
    }
    return palette;
  }

  void read_fields(const std::uint8_t* pixels, std::span<std::uint8_t> rgb) const {
    using Masks = std::array<std::uint32_t, 3>;
    Masks masks = bits_ == 16 ? Masks{0x7c00, 0x3e0, 0x1f} : Masks{0xff0000, 0xff00, 0xff};
    if (compression_ == kBitFields && number_at<Masks>(54) != Masks{}) masks = number_at<Masks>(54);
    const std::size_t size = bits_ / 8;
    for (std::size_t channel = 0; channel < 3; ++channel) {
      if (masks[channel] == 0) fail("a colour has no bits");
      const int shift = std::countr_zero(masks[channel]);
      const std::uint64_t largest = masks[channel] >> shift;
      for (std::size_t x = 0; x < rgb.size() / 3; ++x) {
        std::uint32_t pixel = 0;
        for (std::size_t byte = 0; byte < size; ++byte)
          pixel |= std::uint32_t{pixels[x * size + byte]} << 8 * byte;
        const std::uint64_t value = (pixel & masks[channel]) >> shift;
        rgb[3 * x + channel] = largest == 255 ? value : value * 255 / largest;
      }
    }
  }

  // Decodes run-length data, which is pairs of a count and a value. A count of 0 is an escape, and
  // the value then means: 0 ends the row, 1 ends the image, 2 jumps by the next two bytes, and any
  // other is the number of literal pixels that follow.
  void read_runs(std::int64_t offset, const ImageView& image) const {
    const std::int64_t width = image.extent.width;
    const std::int64_t height = image.extent.height;
    std::fill_n(image.row_u8(0), width * height, 0);
    const auto take = [&](std::int64_t count) {
      return bytes_at(std::exchange(offset, offset + count), count);
    };
    std::array<std::uint8_t, 256> run{};
    for (std::int64_t x = 0, y = 0; y < height - 1 || (y < height && x < width);) {
      const std::uint8_t* pair = take(2);
      int count = pair[0];
      if (count == 0 && pair[1] == 1) return;
      if (count > 0) {
        unpack_bits(&pair[1], bits_, std::span(run).first(8 / bits_));
        for (int index = 8 / bits_; index < count; ++index) run[index] = run[index - 8 / bits_];
      } else if (pair[1] == 0) {
        x = 0;
        ++y;
      } else if (pair[1] == 2) {
        x += *take(1);
        y += *take(1);
      } else {
        count = pair[1];
        unpack_bits(take((std::int64_t{count} * bits_ + 15) / 16 * 2), bits_,
                    std::span(run).first(count));
      }
      for (int index = 0; index < count && x < width; ++index)
        image.row_u8(is_top_down_ ? y : height - 1 - y)[x++] = run[index];
    }
  }

  std::span<const std::uint8_t> file_;
  std::uint32_t header_bytes_ = 0;
  std::uint32_t compression_ = kPlain;
  int bits_ = 0;
  bool is_top_down_ = false;
};

}  // namespace

std::unique_ptr<FileDecoder> make_bmp_decoder() { return std::make_unique<BmpDecoder>(); }

}  // namespace headrace

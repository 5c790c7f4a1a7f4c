#include "formats/image/file_decoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "core/error.h"
#include "formats/codec_failure.h"
#include "kernels/image/fixed_point.h"

namespace headrace {
namespace {

ImageView apply_palette(StoredPixels stored, BufferPool& pool) {
  stored.palette.resize(256);
  const Extent extent = stored.view.extent;
  ImageView rgb = ImageView::take(pool, DType::uint8, {extent.width, extent.height, 3});
  for (std::int64_t y = 0; y < extent.height; ++y) {
    const std::uint8_t* indices = stored.view.row_u8(y);
    std::uint8_t* row = rgb.row_u8(y);
    for (std::int64_t x = 0; x < extent.width; ++x)
      std::ranges::copy(stored.palette[indices[x * stored.view.pixel_bytes]], row + 3 * x);
  }
  return rgb;
}

// Converts between grey and RGB, and between uint8 and uint16. With `rescales`, values are scaled
// from the range of From to that of To.
template <typename From, typename To>
void convert(const ImageView& from, const ImageView& to, bool rescales) {
  const std::int64_t step =
      from.extent.channels == 3 ? from.channel_bytes / size_of(from.dtype) : 0;
  const std::int64_t pixel = from.pixel_bytes / size_of(from.dtype);
  const auto scaled = [=](std::uint32_t value) {
    if (sizeof(From) == sizeof(To) || !rescales) return static_cast<To>(value);
    return static_cast<To>(sizeof(From) == 1 ? value * 257 : value >> 8);
  };
  const auto [width, height, channels] = to.extent;
  for (std::int64_t y = 0; y < height; ++y) {
    const auto* source = reinterpret_cast<const From*>(from.at(0, y));
    auto* target = reinterpret_cast<To*>(to.at(0, y));
    for (std::int64_t x = 0; x < width; ++x, source += pixel) {
      const std::array<std::uint32_t, 3> rgb = {source[0], source[step], source[2 * step]};
      if (channels == 1) {
        *target++ = scaled(luma(rgb[0], rgb[1], rgb[2]));
      } else {
        target = std::transform(rgb.begin(), rgb.end(), target, scaled);
      }
    }
  }
}

}  // namespace

StoredPixels::Palette grey_ramp(int largest) {
  StoredPixels::Palette ramp(largest + 1);
  for (int value = 0; value <= largest; ++value)
    ramp[value].fill(static_cast<std::uint8_t>(std::nearbyint(255.0 * value / largest)));
  return ramp;
}

void unpack_bits(const std::uint8_t* packed, int bits, std::span<std::uint8_t> samples) {
  for (std::size_t index = 0, bit = 0; index < samples.size(); ++index, bit += bits)
    samples[index] = (packed[bit / 8] >> (8 - bits - bit % 8)) & ((1 << bits) - 1);
}

void FileDecoder::fail(std::string_view reason) const {
  fail_in_codec(fmt::format("cannot decode the {}", format_), reason);
}

void FileDecoder::note_damage(const char* reason) {
  if (damage_[0] == '\0') std::snprintf(damage_.data(), damage_.size(), "%s", reason);
}

void FileDecoder::open(std::span<const std::uint8_t> file, const DecodeOptions& options) {
  options_ = options;
  forget_earlier_failures();
  extent_ = read_header(file);
  extent_.channels = options.kind == PixelKind::rgb ? 3 : 1;
  check_image_size(extent_.width, extent_.height, options.max_pixels);
}

ImageView FileDecoder::read(Region region, BufferPool& pool) {
  forget_earlier_failures();
  const StoredPixels stored = read_stored(region, pool);
  if (options_.strict && damage_[0] != '\0')
    fail(fmt::format("it is damaged, though it decodes without `strict`: {}", damage_.data()));
  const bool as_stored = options_.kind == PixelKind::indices;
  ImageView from = as_stored || stored.palette.empty() ? stored.view : apply_palette(stored, pool);
  if (as_stored && from.extent.channels != 1)
    throw SampleError("output_type is 'indices', but the image has colours and no palette");
  if (as_stored && size_of(from.dtype) > size_of(dtype()))
    throw SampleError("its indices have 16 bits; set dtype to uint16");
  if (from.dtype == dtype() && from.extent.channels == extent_.channels) return from;
  ImageView to = ImageView::take(pool, dtype(), {region.width, region.height, extent_.channels});
  const auto run = [&]<typename From>(From) {
    dtype() == DType::uint8 ? convert<From, std::uint8_t>(from, to, !as_stored)
                            : convert<From, std::uint16_t>(from, to, !as_stored);
  };
  from.dtype == DType::uint8 ? run(std::uint8_t{}) : run(std::uint16_t{});
  return to;
}

}  // namespace headrace

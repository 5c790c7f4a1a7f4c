#include "kernels/image/write_pixels.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "kernels/image/simd_kernels.h"

namespace headrace {
namespace {

template <typename From, typename To, typename Convert>
void map_row(const ImageView& from, const ImageView& to, std::int64_t y, std::int64_t channel,
             const Convert& convert) {
  // These are copied into locals, since the compiler must assume that storing a byte could change
  // the views, and would read them again for every pixel.
  const std::byte* source = from.at(0, y, channel);
  std::byte* target = to.at(0, y, channel);
  const std::int64_t source_step = from.pixel_bytes;
  const std::int64_t target_step = to.pixel_bytes;
  const std::int64_t width = from.extent.width;
  for (std::int64_t x = 0; x < width; ++x) {
    *reinterpret_cast<To*>(target + x * target_step) =
        convert(*reinterpret_cast<const From*>(source + x * source_step));
  }
}

bool is_wide(const ImageView& view) {
  return view.dtype == DType::uint8 && view.pixel_bytes == 4 && view.channel_bytes == 1;
}

// Whether its pixels are three packed bytes, which may run from right to left.
bool is_rgb(const ImageView& view) {
  return view.dtype == DType::uint8 && std::abs(view.pixel_bytes) == 3 && view.channel_bytes == 1 &&
         view.extent.channels == 3;
}

const std::uint8_t* widen_row(const ImageView& rgb, std::int64_t y, std::span<std::uint32_t> row) {
  const bool mirrored = rgb.pixel_bytes < 0;
  auto* wide = reinterpret_cast<std::uint8_t*>(row.data());
  simd::widen_rgb(rgb.row_u8(y) - (mirrored ? 3 * (row.size() - 1) : 0), std::ssize(row), mirrored,
                  wide);
  return wide;
}

void normalize_to_planes(const ImageView& from, const ImageView& to,
                         const Normalization& normalization) {
  std::vector<std::uint32_t> widened(is_wide(from) ? 0 : from.extent.width);
  for (std::int64_t y = 0; y < from.extent.height; ++y) {
    const std::uint8_t* wide = is_wide(from) ? from.row_u8(y) : widen_row(from, y, widened);
    for (int channel = 0; channel < from.extent.channels; ++channel) {
      simd::normalize_channel(
          wide,
          {channel, normalization.mean[channel], normalization.factor[channel],
           normalization.shift},
          std::span(reinterpret_cast<float*>(to.at(0, y, channel)), to.extent.width));
    }
  }
  simd::finish_normalizing();
}

template <typename To>
void normalize_by_table(const ImageView& from, const ImageView& to,
                        const Normalization& normalization) {
  std::vector<std::array<To, 256>> tables(from.extent.channels);
  for (std::int64_t channel = 0; channel < from.extent.channels; ++channel) {
    for (int level = 0; level < 256; ++level) {
      tables[channel][level] =
          saturate_cast<To>(normalization.apply(static_cast<float>(level), channel));
    }
  }
  for (std::int64_t y = 0; y < from.extent.height; ++y) {
    for (std::int64_t channel = 0; channel < from.extent.channels; ++channel) {
      const To* table = tables[channel].data();
      map_row<std::uint8_t, To>(from, to, y, channel,
                                [table](std::uint8_t level) { return table[level]; });
    }
  }
}

void normalize_by_rows(const ImageView& from, const ImageView& to,
                       const Normalization& normalization) {
  std::vector<double> row(from.extent.width * from.extent.channels);
  for (std::int64_t y = 0; y < from.extent.height; ++y) {
    from.load_row(y, row);
    for (std::int64_t index = 0; index < std::ssize(row); ++index) {
      row[index] =
          normalization.apply(static_cast<float>(row[index]), index % from.extent.channels);
    }
    to.store_row(y, row);
  }
}

}  // namespace

void copy_pixels(const ImageView& from, const ImageView& to) {
  if (from.has_packed_rows() && to.has_packed_rows()) {
    for (std::int64_t y = 0; y < from.extent.height; ++y) {
      std::memcpy(to.at(0, y), from.at(0, y), from.extent.width * from.pixel_bytes);
    }
    return;
  }
  if (is_wide(from) && is_rgb(to) && to.has_packed_rows()) {
    for (std::int64_t y = 0; y < from.extent.height; ++y)
      simd::pack_rgb(from.row_u8(y), from.extent.width, to.row_u8(y));
    return;
  }
  visit_dtype(from.dtype, [&]<typename T>(T) {
    for (std::int64_t y = 0; y < from.extent.height; ++y) {
      for (std::int64_t channel = 0; channel < from.extent.channels; ++channel) {
        map_row<T, T>(from, to, y, channel, [](T value) { return value; });
      }
    }
  });
}

void normalize_pixels(const ImageView& from, const ImageView& to,
                      const Normalization& normalization) {
  if (from.dtype != DType::uint8) {
    normalize_by_rows(from, to, normalization);
  } else if ((is_wide(from) || is_rgb(from)) && to.dtype == DType::float32 &&
             to.pixel_bytes == sizeof(float)) {
    normalize_to_planes(from, to, normalization);
  } else {
    visit_dtype(to.dtype,
                [&]<typename To>(To) { normalize_by_table<To>(from, to, normalization); });
  }
}

}  // namespace headrace

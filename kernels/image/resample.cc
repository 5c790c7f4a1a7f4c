#include "kernels/image/resample.h"

#include <algorithm>
#include <cstring>

#include "kernels/image/simd_kernels.h"
#include "kernels/image/write_pixels.h"

namespace headrace {
namespace {

std::int64_t round_up(std::int64_t value, std::int64_t grain) {
  return (value + grain - 1) / grain * grain;
}

simd::RowFilter make_row_filter(const Taps& columns, const ImageView& source) {
  const std::int64_t width = round_up(columns.size(), simd::kGroup);
  simd::RowFilter filter{.channels = static_cast<int>(source.extent.channels),
                         .pixel_bytes = static_cast<int>(source.pixel_bytes),
                         .row_bytes = source.row_bytes,
                         .tap_count = std::ranges::max(columns.count),
                         .offsets = std::vector<std::int32_t>(width)};
  filter.weights.resize(width * filter.tap_count);
  for (std::int64_t x = 0; x < columns.size(); ++x) {
    filter.offsets[x] = columns.first[x] * filter.pixel_bytes;
    std::int64_t slot = x / simd::kGroup * simd::kGroup * filter.tap_count + x % simd::kGroup;
    for (const double weight : columns.weights(x)) {
      filter.weights[slot] = to_fixed_point(weight);
      slot += simd::kGroup;
    }
  }
  return filter;
}

// The fast path, for up to four interleaved channels of uint8. The kernel reads past the end of a
// row, so a row that lies too near the end of its buffer is first copied to a longer one.
ImageView resample_bytes(const ImageView& source, const Taps& columns, const Taps& rows,
                         BufferPool& pool) {
  const simd::RowFilter filter = make_row_filter(columns, source);
  const std::int64_t width = std::ssize(filter.offsets);
  const std::int64_t source_row_bytes = source.extent.width * source.pixel_bytes;
  const std::int64_t reach_bytes = source_row_bytes + filter.overread_bytes();

  const ImageView narrow = ImageView::take(pool, DType::uint8, {width, source.extent.height, 4});
  Buffer padded_row;
  for (std::int64_t y = 0; y < source.extent.height; ++y) {
    const std::byte* row = source.at(0, y);
    if (source.owner_end - row < reach_bytes) {
      if (!padded_row) padded_row = pool.take(reach_bytes);
      row = static_cast<const std::byte*>(std::memcpy(padded_row.get(), row, source_row_bytes));
    }
    simd::filter_row(filter, reinterpret_cast<const std::uint8_t*>(row), narrow.row_u8(y));
  }

  ImageView result = ImageView::take(pool, DType::uint8, {width, rows.size(), 4});
  std::vector<std::int32_t> weights;
  for (std::int64_t y = 0; y < rows.size(); ++y) {
    weights.clear();
    for (const double weight : rows.weights(y)) weights.push_back(to_fixed_point(weight));
    simd::blend_rows(narrow.row_u8(rows.first[y]), width, weights, filter.channels,
                     result.row_u8(y));
  }
  result.extent = {columns.size(), rows.size(), source.extent.channels};
  return result;
}

// The SIMD kernels take at most four channels, so an image with more is resampled in groups of
// four.
ImageView resample_in_groups(const ImageView& source, const Taps& columns, const Taps& rows,
                             BufferPool& pool) {
  ImageView result =
      ImageView::take(pool, DType::uint8, {columns.size(), rows.size(), source.extent.channels});
  for (std::int64_t first = 0; first < source.extent.channels; first += 4) {
    const auto group = [&](ImageView view) {
      view.origin = view.at(0, 0, first);
      view.extent.channels = std::min<std::int64_t>(4, view.extent.channels - first);
      return view;
    };
    copy_pixels(resample(group(source), columns, rows, pool), group(result));
  }
  return result;
}

ImageView resample_doubles(const ImageView& source, const Taps& columns, const Taps& rows,
                           BufferPool& pool) {
  const std::int64_t channels = source.extent.channels;
  const std::int64_t row_length = columns.size() * channels;
  Tensor narrow_tensor = pool.take(DType::float64, {source.extent.height, row_length});
  const std::span<double> narrow = narrow_tensor.mutable_values<double>();
  std::vector<double> row(source.extent.width * channels);
  for (std::int64_t y = 0; y < source.extent.height; ++y) {
    source.load_row(y, row);
    for (std::int64_t index = 0; index < row_length; ++index) {
      const std::int64_t x = index / channels;
      std::int64_t pixel = columns.first[x];
      double sum = 0;
      for (const double weight : columns.weights(x))
        sum += weight * row[pixel++ * channels + index % channels];
      narrow[y * row_length + index] = sum;
    }
  }

  ImageView result = ImageView::take(pool, source.dtype, {columns.size(), rows.size(), channels});
  for (std::int64_t y = 0; y < rows.size(); ++y) {
    row.assign(row_length, 0);
    std::int64_t start = rows.first[y] * row_length;
    for (const double weight : rows.weights(y)) {
      for (std::int64_t index = 0; index < row_length; ++index)
        row[index] += weight * narrow[start + index];
      start += row_length;
    }
    result.store_row(y, row);
  }
  return result;
}

}  // namespace

ImageView resample(const ImageView& source, const Taps& columns, const Taps& rows,
                   BufferPool& pool) {
  if (source.dtype != DType::uint8) return resample_doubles(source, columns, rows, pool);
  if (source.extent.channels > 4) return resample_in_groups(source, columns, rows, pool);
  const bool interleaved = source.channel_bytes == 1 &&
                           source.pixel_bytes >= source.extent.channels && source.pixel_bytes <= 4;
  if (interleaved) return resample_bytes(source, columns, rows, pool);
  const ImageView packed = ImageView::take(pool, source.dtype, source.extent);
  copy_pixels(source, packed);
  return resample_bytes(packed, columns, rows, pool);
}

}  // namespace headrace

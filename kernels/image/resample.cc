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

// The fast path, for up to four interleaved channels of uint8. It takes the source from the top,
// and narrows each row into a ring. An output row is made as soon as the ring has its last tap.
class ByteResampler {
 public:
  // `first` is the source's first band, or all of it.
  ByteResampler(const ImageView& first, const Taps& columns, const Taps& rows, BufferPool& pool)
      : rows_(rows),
        pool_(pool),
        filter_(make_row_filter(columns, first)),
        width_(std::ssize(filter_.offsets)),
        ring_(ImageView::take(pool, DType::uint8, {width_, std::ranges::max(rows.count), 4})),
        result_(ImageView::take(pool, DType::uint8, {width_, rows.size(), 4})) {
    result_.extent = {columns.size(), rows.size(), first.extent.channels};
  }

  void add(const ImageView& band, std::int64_t top) {
    for (std::int64_t y = top; y < top + band.extent.height && made_ < rows_.size(); ++y) {
      if (y < rows_.first[next_output()]) continue;
      simd::filter_row(filter_, readable_row(band, y - top), ring_row(y));
      while (made_ < rows_.size() &&
             rows_.first[next_output()] + rows_.count[next_output()] <= y + 1)
        make_row();
    }
  }

  const ImageView& result() const { return result_; }

 private:
  std::int64_t next_output() const { return rows_.is_flipped ? rows_.size() - 1 - made_ : made_; }
  std::uint8_t* ring_row(std::int64_t y) const { return ring_.row_u8(y % ring_.extent.height); }

  // The kernel reads past the end of a row, so a row that lies too near the end of its buffer is
  // first copied to a longer one.
  const std::uint8_t* readable_row(const ImageView& band, std::int64_t y) {
    const std::int64_t row_bytes = band.extent.width * band.pixel_bytes;
    const std::int64_t reach_bytes = row_bytes + filter_.overread_bytes();
    if (band.owner_end - band.at(0, y) >= reach_bytes) return band.row_u8(y);
    if (!padded_row_) padded_row_ = pool_.take(reach_bytes);
    return static_cast<std::uint8_t*>(std::memcpy(padded_row_.get(), band.at(0, y), row_bytes));
  }

  void make_row() {
    const std::int64_t y = next_output();
    std::int64_t source_row = rows_.first[y];
    taps_.clear();
    for (const double weight : rows_.weights(y))
      taps_.push_back({ring_row(source_row++), to_fixed_point(weight)});
    simd::blend_rows(taps_, width_, filter_.channels, result_.row_u8(y));
    ++made_;
  }

  const Taps& rows_;
  BufferPool& pool_;
  simd::RowFilter filter_;
  std::int64_t width_;  // Of the ring and the result, padded for the kernels.
  ImageView ring_;
  ImageView result_;
  std::int64_t made_ = 0;  // Output rows.
  Buffer padded_row_;
  std::vector<simd::WeightedRow> taps_;
};

ImageView resample_bytes(const ImageView& source, const Taps& columns, const Taps& rows,
                         BufferPool& pool) {
  ByteResampler resampler(source, columns, rows, pool);
  resampler.add(source, 0);
  return resampler.result();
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

std::optional<ImageView> resample_bands(ImageSource& source, const Taps& columns, const Taps& rows,
                                        BufferPool& pool) {
  std::optional<ByteResampler> resampler;
  const auto add = [&](const ImageView& band, std::int64_t top) {
    if (!resampler) resampler.emplace(band, columns, rows, pool);
    resampler->add(band, top);
  };
  if (!source.read_bands(region_of(columns, rows), pool, add)) return std::nullopt;
  return resampler->result();
}

}  // namespace headrace

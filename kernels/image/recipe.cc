#include "kernels/image/recipe.h"

#include <algorithm>
#include <cmath>

#include "kernels/image/resample.h"
#include "kernels/image/taps.h"
#include "kernels/image/write_pixels.h"

namespace headrace {
namespace {

// Fills `destination` if there is padding, and returns the part that the image covers.
ImageView pad(const ImageRecipe& recipe, const ImageView& destination) {
  ImageView inner =
      destination.cropped({recipe.x.pad_before, recipe.y.pad_before, recipe.x.size, recipe.y.size});
  inner.extent.channels = recipe.channels;
  const auto [width, height, channels] = destination.extent;
  if (width == recipe.x.size && height == recipe.y.size && channels == recipe.channels)
    return inner;
  std::vector<double> row;
  for (std::int64_t x = 0; x < width; ++x)
    row.insert(row.end(), recipe.fill_values.begin(), recipe.fill_values.end());
  for (std::int64_t y = 0; y < height; ++y) destination.store_row(y, row);
  return inner;
}

Taps unchanging_taps(std::int64_t size) {
  AxisRecipe axis{.size = size};
  axis.scale(0, static_cast<double>(size), size);
  return make_taps(axis, {FilterKind::nearest});
}

ImageView resampled_pixels(const ImageRecipe& recipe, ImageSource& source, BufferPool& pool) {
  const Taps columns = make_taps(recipe.x, *recipe.filter);
  const Taps rows = make_taps(recipe.y, *recipe.filter);
  const auto in_two_passes = [&](const Taps& across, const Taps& down) {
    if (std::optional<ImageView> pixels = resample_bands(source, across, down, pool))
      return *pixels;
    return resample(source.read(region_of(across, down), pool), across, down, pool);
  };
  if (!recipe.filter->is_height_first) return in_two_passes(columns, rows);
  Taps same_columns = unchanging_taps(columns.source_size);
  same_columns.source_begin = columns.source_begin;
  return resample(in_two_passes(same_columns, rows), columns, unchanging_taps(rows.size()), pool);
}

bool copy_bands(const ImageRecipe& recipe, ImageSource& source, const ImageView& destination,
                BufferPool& pool) {
  const ImageView turned = destination.flipped(recipe.x.flipped, recipe.y.flipped);
  const auto copy = [&](const ImageView& band, std::int64_t top) {
    copy_pixels(band, turned.cropped({0, top, band.extent.width, band.extent.height}));
  };
  return source.read_bands({recipe.x.begin, recipe.y.begin, recipe.x.size, recipe.y.size}, pool,
                           copy);
}

}  // namespace

void AxisRecipe::crop(std::int64_t window_begin, std::int64_t window_size) {
  const std::int64_t first = std::max<std::int64_t>(window_begin, 0);
  const std::int64_t end = std::min(window_begin + window_size, size);
  pad_before = first - window_begin;
  pad_after = window_begin + window_size - end;
  begin += flipped ? size - end : first;
  size = end - first;
}

void AxisRecipe::scale(double from, double to, std::int64_t new_size) {
  const double first = std::floor(from);
  source_begin = begin + static_cast<std::int64_t>(first);
  source_size = static_cast<std::int64_t>(std::ceil(to) - first);
  box_begin = from - first;
  box_end = to - first;
  scaled_size = new_size;
  begin = 0;
  size = new_size;
}

void AxisRecipe::scale_within(double from, double to, std::int64_t new_size) {
  scale(0, static_cast<double>(size), new_size);
  box_begin = std::min(from, to);
  box_end = std::max(from, to);
  flipped = to < from;
}

void render(const ImageRecipe& recipe, ImageSource& source, const ImageView& destination,
            BufferPool& pool) {
  const ImageView inner = pad(recipe, destination);
  if (!recipe.filter && !recipe.normalization && copy_bands(recipe, source, inner, pool)) return;
  const ImageView pixels = recipe.filter ? resampled_pixels(recipe, source, pool)
                                         : read_source(recipe, source, pool).source;
  if (recipe.normalization) {
    normalize_pixels(pixels, inner, *recipe.normalization);
  } else {
    copy_pixels(pixels, inner);
  }
}

}  // namespace headrace

#include "kernels/image/image_view.h"

#include <fmt/format.h>

#include <utility>

#include "core/error.h"

namespace headrace {
namespace {

// Calls `visitor` with each element of row `y`, pixel after pixel.
template <typename Visitor>
void visit_row(const ImageView& view, std::int64_t y, const Visitor& visitor) {
  visit_dtype(view.dtype, [&]<typename T>(T) {
    for (std::int64_t x = 0; x < view.extent.width; ++x) {
      for (std::int64_t channel = 0; channel < view.extent.channels; ++channel) {
        visitor(*reinterpret_cast<T*>(view.at(x, y, channel)));
      }
    }
  });
}

}  // namespace

void check_image_size(std::int64_t width, std::int64_t height, std::int64_t max_pixels) {
  if (width < 1 || height < 1)
    throw SampleError(fmt::format("an image of {}x{} pixels is empty", width, height));
  if (width > limits::kImageSide || height > limits::kImageSide || width * height > max_pixels) {
    throw SampleError(
        fmt::format("an image of {}x{} pixels is over the limit of {} pixels, and {} on a side",
                    width, height, max_pixels, limits::kImageSide));
  }
}

ImageView ImageView::of(const Tensor& tensor, bool planar) {
  const Shape& shape = tensor.shape();
  const std::int64_t element = size_of(tensor.dtype());
  ImageView view{.owner = tensor.buffer(),
                 .owner_end = tensor.buffer().get() + tensor.size_bytes(),
                 .origin = tensor.buffer().get(),
                 .dtype = tensor.dtype()};
  view.extent = planar ? Extent{shape[2], shape[1], shape[0]}
                       : Extent{shape[1], shape[0], shape.rank() == 3 ? shape[2] : 1};
  view.pixel_bytes = planar ? element : element * view.extent.channels;
  view.row_bytes = view.pixel_bytes * view.extent.width;
  view.channel_bytes = planar ? view.row_bytes * view.extent.height : element;
  return view;
}

bool ImageView::has_packed_rows() const {
  const std::int64_t element = size_of(dtype);
  return pixel_bytes == element * extent.channels &&
         (extent.channels == 1 || channel_bytes == element);
}

ImageView ImageView::cropped(Region region) const {
  ImageView view = *this;
  view.origin = at(region.x, region.y);
  view.extent = {region.width, region.height, extent.channels};
  return view;
}

ImageView ImageView::flipped(bool horizontally, bool vertically) const {
  ImageView view = *this;
  view.origin = at(horizontally ? extent.width - 1 : 0, vertically ? extent.height - 1 : 0);
  if (horizontally) view.pixel_bytes = -pixel_bytes;
  if (vertically) view.row_bytes = -row_bytes;
  return view;
}

ImageView ImageView::transposed() const {
  ImageView view = *this;
  std::swap(view.extent.width, view.extent.height);
  std::swap(view.pixel_bytes, view.row_bytes);
  return view;
}

void ImageView::load_row(std::int64_t y, std::span<double> row) const {
  auto cursor = row.begin();
  visit_row(*this, y, [&](auto element) { *cursor++ = static_cast<double>(element); });
}

void ImageView::store_row(std::int64_t y, std::span<const double> row) const {
  auto cursor = row.begin();
  visit_row(*this, y, [&]<typename T>(T& element) { element = saturate_cast<T>(*cursor++); });
}

}  // namespace headrace

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/buffer_pool.h"
#include "core/tensor.h"

namespace headrace {

struct Extent {
  std::int64_t width = 0;
  std::int64_t height = 0;
  std::int64_t channels = 0;
};

struct Region {
  std::int64_t x = 0;
  std::int64_t y = 0;
  std::int64_t width = 0;
  std::int64_t height = 0;

  Region moved(std::int64_t right, std::int64_t down) const {
    return {x + right, y + down, width, height};
  }
};

// Throws SampleError if an image is empty or has more than `max_pixels`.
void check_image_size(std::int64_t width, std::int64_t height,
                      std::int64_t max_pixels = limits::kImagePixels);

// Pixels at any strides, so that cropping, flipping and turning move no data.
struct ImageView {
  Buffer owner{};
  const std::byte* owner_end = nullptr;  // Vector loads may read up to here.
  std::byte* origin = nullptr;
  DType dtype = DType::uint8;
  Extent extent{};
  std::int64_t row_bytes = 0;
  std::int64_t pixel_bytes = 0;
  std::int64_t channel_bytes = 0;

  // Views a tensor whose layout is CHW if `planar` is set, and HWC or HW otherwise.
  static ImageView of(const Tensor& tensor, bool planar = false);
  // Takes memory for an interleaved image from `pool`. Its pixels are not initialized.
  static ImageView take(BufferPool& pool, DType dtype, Extent extent) {
    return of(pool.take(dtype, {extent.height, extent.width, extent.channels}));
  }

  std::byte* at(std::int64_t x, std::int64_t y, std::int64_t channel = 0) const {
    return origin + y * row_bytes + x * pixel_bytes + channel * channel_bytes;
  }
  std::uint8_t* row_u8(std::int64_t y) const { return reinterpret_cast<std::uint8_t*>(at(0, y)); }

  // True if the elements of each row lie side by side, pixel after pixel.
  bool has_packed_rows() const;

  ImageView cropped(Region region) const;
  ImageView flipped(bool horizontally, bool vertically) const;
  ImageView transposed() const;

  // These read and write one row as interleaved doubles. They are the slow path for element types
  // that have no kernel of their own.
  void load_row(std::int64_t y, std::span<double> row) const;
  void store_row(std::int64_t y, std::span<const double> row) const;
};

}  // namespace headrace

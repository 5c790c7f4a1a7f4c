#pragma once

#include <array>
#include <cstdint>

#include "kernels/image/image_view.h"

namespace headrace {

// A frame of video, as its decoder gives it.
struct PlanarPicture {
  struct Plane {
    const std::uint8_t* origin = nullptr;
    std::int64_t row_bytes = 0;
  };

  std::array<Plane, 3> planes{};  // Y, U and V, or R, G and B.
  std::int64_t width = 0;
  std::int64_t height = 0;
  // The second and third plane are smaller by these powers of two.
  int shift_x = 0;
  int shift_y = 0;
  int bits = 8;  // A sample with more takes two bytes.
  bool is_rgb = false;
  bool is_full_range = false;
  // The shares of these two in luma.
  double red_weight = 0;
  double blue_weight = 0;
};

// Converts a region, with the same result on every processor and whatever the region. `rgb` has its
// size, and is either uint8 with four bytes a pixel, or uint16 with six.
void convert_to_rgb(const PlanarPicture& picture, Region region, const ImageView& rgb);

}  // namespace headrace

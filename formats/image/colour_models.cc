#include "formats/image/colour_models.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

namespace headrace {
namespace {

// Calls `visitor(at)` for each pixel, where `at(channel)` is a reference to that channel's value.
template <typename T, typename Visitor>
void visit_pixels(const ImageView& view, const Visitor& visitor) {
  const std::int64_t width = view.extent.width;
  const std::int64_t pixel_bytes = view.pixel_bytes;
  const std::int64_t channel_bytes = view.channel_bytes;
  for (std::int64_t y = 0; y < view.extent.height; ++y) {
    std::byte* pixel = view.at(0, y);
    for (std::int64_t x = 0; x < width; ++x, pixel += pixel_bytes) {
      visitor([=](std::int64_t channel) -> T& {
        return *reinterpret_cast<T*>(pixel + channel * channel_bytes);
      });
    }
  }
}

template <typename T>
void divide_by_alpha_as(const ImageView& view) {
  constexpr std::uint32_t kFull = std::numeric_limits<T>::max();
  const std::int64_t last = view.extent.channels - 1;
  visit_pixels<T>(view, [&](const auto& at) {
    const std::uint32_t alpha = at(last);
    for (std::int64_t channel = 0; channel < last; ++channel)
      at(channel) = alpha == 0 ? 0 : std::min(at(channel) * kFull / alpha, kFull);
  });
}

}  // namespace

void cmyk_to_rgb(const ImageView& view, bool is_inverted) {
  const int flip = is_inverted ? 255 : 0;
  visit_pixels<std::uint8_t>(view, [&](const auto& at) {
    const int white = 255 - (at(3) ^ flip);
    for (int channel = 0; channel < 3; ++channel)
      at(channel) = white - ((at(channel) ^ flip) * white + 127) / 255;
  });
}

void ycbcr_to_rgb(const ImageView& view) {
  // Each term keeps six fractional bits, as in Pillow's tables.
  const auto term = [](double factor, int chroma) {
    return static_cast<int>(factor * (chroma - 128) * 64 + 0.5);  // NOLINT(*-incorrect-roundings)
  };
  visit_pixels<std::uint8_t>(view, [&](const auto& at) {
    const int luma = at(0);
    const int blue = at(1);
    const int red = at(2);
    at(0) = std::clamp(luma + (term(1.402, red) >> 6), 0, 255);
    at(1) = std::clamp(luma + ((term(-0.34414, blue) + term(-0.71414, red)) >> 6), 0, 255);
    at(2) = std::clamp(luma + (term(1.772, blue) >> 6), 0, 255);
  });
}

void lab_to_rgb(const ImageView& view) {
  using Triple = std::array<double, 3>;
  constexpr std::array<Triple, 3> kRgbOfXyz = {{{3.1338561, -1.6168667, -0.4906146},
                                                {-0.9787684, 1.9161415, 0.0334540},
                                                {0.0719453, -0.2289914, 1.4052427}}};
  const auto expand = [](double root) {
    return root > 6.0 / 29 ? root * root * root : (root - 4.0 / 29) * 108 / 841;
  };
  visit_pixels<std::uint8_t>(view, [&](const auto& at) {
    const double root = (at(0) / 2.55 + 16) / 116;
    const Triple xyz = {0.9642 * expand(root + static_cast<std::int8_t>(at(1)) / 500.0),
                        expand(root),
                        0.8249 * expand(root - static_cast<std::int8_t>(at(2)) / 200.0)};
    for (int channel = 0; channel < 3; ++channel) {
      const double light = std::clamp(
          std::inner_product(xyz.begin(), xyz.end(), kRgbOfXyz[channel].begin(), 0.0), 0.0, 1.0);
      const double level =
          light > 0.0031308 ? 1.055 * std::pow(light, 1 / 2.4) - 0.055 : 12.92 * light;
      at(channel) = std::lround(255 * level);
    }
  });
}

void divide_by_alpha(const ImageView& view) {
  view.dtype == DType::uint8 ? divide_by_alpha_as<std::uint8_t>(view)
                             : divide_by_alpha_as<std::uint16_t>(view);
}

ImageView high_bytes(ImageView view) {
  static_assert(std::endian::native == std::endian::little);
  view.origin += 1;
  view.dtype = DType::uint8;
  return view;
}

}  // namespace headrace

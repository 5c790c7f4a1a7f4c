#include "operators/image/random_window.h"

#include <algorithm>
#include <cmath>

namespace headrace {

Region choose_window(Extent image, const WindowDistribution& distribution, RandomStream random) {
  const auto& [area, aspect, attempts] = distribution;
  const auto pixels = [](double length) {
    return saturate_cast<std::int64_t>(std::nearbyint(length));
  };
  const auto image_width = static_cast<double>(image.width);
  const auto image_height = static_cast<double>(image.height);
  for (std::int64_t attempt = 0; attempt < attempts; ++attempt) {
    const double covered = image_width * image_height * random.uniform(area[0], area[1]);
    const double ratio = std::exp(random.uniform(std::log(aspect[0]), std::log(aspect[1])));
    const std::int64_t width = pixels(std::sqrt(covered * ratio));
    const std::int64_t height = pixels(std::sqrt(covered / ratio));
    if (width >= 1 && width <= image.width && height >= 1 && height <= image.height) {
      return {random.below(image.width - width + 1), random.below(image.height - height + 1), width,
              height};
    }
  }
  const std::int64_t width =
      std::clamp<std::int64_t>(pixels(image_height * aspect[1]), 1, image.width);
  const std::int64_t height =
      std::clamp<std::int64_t>(pixels(image_width / aspect[0]), 1, image.height);
  return {(image.width - width) / 2, (image.height - height) / 2, width, height};
}

}  // namespace headrace

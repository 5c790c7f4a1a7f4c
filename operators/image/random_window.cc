#include "operators/image/random_window.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace headrace {

std::vector<ArgumentSpec> window_arguments() {
  const WindowDistribution usual;
  return {
      arg::reals("random_area", "The range of the window's share of the image.",
                 std::vector{usual.area[0], usual.area[1]})
          .length(2)
          .at_most(1),
      arg::reals("random_aspect_ratio", "The range of the window's width over its height.",
                 std::vector{usual.aspect[0], usual.aspect[1]})
          .length(2),
      arg::integer("num_attempts", "Draws to try before taking a central window.", usual.attempts)
          .within(1, 10'000)};
}

WindowDistribution window_distribution(const BoundNode& node) {
  const auto range_of = [&](const char* name) {
    const std::vector<double> range = node.list<double>(name);
    if (range[0] <= 0 || range[0] > range[1]) {
      throw GraphError(fmt::format("argument '{}' must be above 0 and rise, but is [{}, {}]", name,
                                   range[0], range[1]));
    }
    return std::array{range[0], range[1]};
  };
  return {range_of("random_area"), range_of("random_aspect_ratio"), node.integer("num_attempts")};
}

Region choose_window(Extent image, const WindowDistribution& distribution, RandomStream& random) {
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

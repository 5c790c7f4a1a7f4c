#include "tools/demo/synthetic_image.h"

#include <vector>

#include "core/random.h"

namespace headrace {
namespace {

constexpr int kDiscs = 8;
constexpr int kGrain = 24;

struct Disc {
  double x;
  double y;
  double radius;
  std::uint64_t colour;  // A byte per channel.
};

double level(std::uint64_t colour, std::int64_t channel) {
  return static_cast<double>(colour >> (channel % 8 * 8) & 0xff);
}

}  // namespace

Tensor synthetic_image(std::uint64_t seed, std::int64_t width, std::int64_t height,
                       std::int64_t channels) {
  RandomStream random({seed}, 0, 0);
  const auto wide = static_cast<double>(width);
  const auto high = static_cast<double>(height);
  std::vector<Disc> discs(kDiscs);
  for (Disc& disc : discs)
    disc = {random.uniform(0, wide), random.uniform(0, high), random.uniform(0.05, 0.3) * high,
            random.bits()};
  const std::uint64_t top = random.bits();
  const std::uint64_t bottom = random.bits();

  Tensor image = Tensor::zeros(DType::uint8, {height, width, channels});
  std::uint8_t* element = image.mutable_values<std::uint8_t>().data();
  for (std::int64_t pixel = 0; pixel < width * height; ++pixel) {
    const std::int64_t row = pixel / width;
    const auto x = static_cast<double>(pixel % width);
    const auto y = static_cast<double>(row);
    const Disc* front = nullptr;
    for (const Disc& disc : discs) {
      if ((x - disc.x) * (x - disc.x) + (y - disc.y) * (y - disc.y) < disc.radius * disc.radius)
        front = &disc;
    }
    const std::uint64_t grain = random.bits();
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const double sky = std::lerp(level(top, channel), level(bottom, channel), y / high);
      const double noise = (level(grain, channel) / 255 - 0.5) * kGrain;
      *element++ = saturate_cast<std::uint8_t>(
          (front != nullptr ? level(front->colour, channel) : sky) + noise);
    }
  }
  return image;
}

}  // namespace headrace

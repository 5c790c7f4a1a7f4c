#include "kernels/image/write_pixels.h"

#include "core/random.h"
#include "kernels/image/simd_kernels.h"
#include "tests/support/support.h"

namespace headrace::test {
namespace {

ImageView noise(BufferPool& pool, Extent extent) {
  RandomStream random({}, 0, extent.width);
  Tensor tensor = pool.take(DType::uint8, {extent.height, extent.width, extent.channels});
  for (std::byte& byte : tensor.mutable_bytes()) byte = static_cast<std::byte>(random.bits());
  ImageView view = ImageView::of(tensor);
  view.extent.channels = 3;
  return view;
}

template <typename T>
std::vector<T> values_of(const ImageView& view) {
  std::vector<T> values;
  for (std::int64_t y = 0; y < view.extent.height; ++y) {
    for (std::int64_t x = 0; x < view.extent.width; ++x) {
      for (int channel = 0; channel < 3; ++channel)
        values.push_back(*reinterpret_cast<const T*>(view.at(x, y, channel)));
    }
  }
  return values;
}

// Widths on both sides of every vector size and of a cache line.
template <typename Check>
void for_each_target_and_width(const Check& check) {
  const std::vector<std::string> targets = simd::available_targets();
  for (const std::string& target : targets) {
    simd::use_target(target);
    for (std::int64_t width = 1; width <= 70; ++width) {
      SCOPED_TRACE(target + ", width " + std::to_string(width));
      check(width);
    }
  }
  simd::use_target(targets.front());
}

TEST(WritePixels, PackingFillsItsWindowAndNothingBeside) {
  BufferPool pool;
  for_each_target_and_width([&](std::int64_t width) {
    const ImageView wide = noise(pool, {width, 3, 4});
    const ImageView canvas = noise(pool, {width + 8, 3, 3});
    const ImageView window = canvas.cropped({0, 0, width, 3});
    const ImageView margin = canvas.cropped({width, 0, 8, 3});
    const std::vector before = values_of<std::uint8_t>(margin);
    copy_pixels(wide, window);
    EXPECT_EQ(values_of<std::uint8_t>(window), values_of<std::uint8_t>(wide));
    EXPECT_EQ(values_of<std::uint8_t>(margin), before);
  });
}

TEST(WritePixels, NormalizingToPlanesFollowsTheFormula) {
  BufferPool pool;
  const Normalization normalization{{120.5, 3, 77}, {0.017F, -2, 0.3F}, 0.25};
  for_each_target_and_width([&](std::int64_t width) {
    const ImageView rgb = noise(pool, {width, 3, 3});
    for (const ImageView& from : {rgb, rgb.flipped(true, false), noise(pool, {width, 3, 4})}) {
      std::vector<float> expected;
      for (const std::uint8_t level : values_of<std::uint8_t>(from))
        expected.push_back(normalization.apply(level, std::ssize(expected) % 3));
      const ImageView planes = ImageView::of(pool.take(DType::float32, {3, 3, width}), true);
      normalize_pixels(from, planes, normalization);
      EXPECT_EQ(values_of<float>(planes), expected);
    }
  });
}

}  // namespace
}  // namespace headrace::test

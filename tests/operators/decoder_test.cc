#include "operators/codecs/image_decoder.h"
#include "operators/codecs/image_encoder.h"
#include "operators/image/write_pixels.h"
#include "tests/support.h"
#include "tools/demo/synthetic_image.h"

namespace headrace::test {
namespace {

std::vector<std::uint8_t> pixels_of(const ImageView& view) {
  Tensor packed = Tensor::zeros(DType::uint8, {view.extent.height, view.extent.width, 3});
  copy_pixels(view, ImageView::of(packed));
  return {packed.values<std::uint8_t>().begin(), packed.values<std::uint8_t>().end()};
}

// Nothing if the file is refused.
std::optional<ImageView> decode(const Tensor& file, std::optional<Region> region,
                                const DecodeOptions& options = {}) {
  static BufferPool pool;
  try {
    const auto image = open_image(file.values<std::uint8_t>(), options);
    return image->read(region.value_or(Region{0, 0, image->extent().width, image->extent().height}),
                       pool);
  } catch (const SampleError&) {
    return std::nullopt;
  }
}

Region random_region(RandomStream& random, Extent extent) {
  const std::int64_t x = random.below(extent.width);
  const std::int64_t y = random.below(extent.height);
  return {x, y, 1 + random.below(extent.width - x), 1 + random.below(extent.height - y)};
}

std::string random_jpeg(RandomStream& random) {
  const std::array<std::int64_t, 4> channels = {1, 3, 3, 4};
  const std::array<std::pair<int, int>, 7> steps = {
      {{1, 1}, {2, 1}, {1, 2}, {2, 2}, {2, 2}, {4, 1}, {3, 2}}};
  const auto [step_x, step_y] = steps[random.below(steps.size())];
  const std::int64_t width = 1 + random.below(120);
  const std::int64_t height = 1 + random.below(120);
  const Tensor image = synthetic_image(width, width, height, channels[random.below(4)]);
  return encode_jpeg(image,
                     {static_cast<int>(40 + random.below(61)), step_x, step_y, random.below(5) == 0,
                      static_cast<int>(random.below(3) * random.below(5))});
}

std::string decode_error(const std::string& file, const std::vector<Keyword>& keywords = {}) {
  return error_of<SampleError>([&] { result_of({"decoders.image", keywords}, bytes_of(file)); });
}

TEST(Decoder, ARegionEqualsThatPartOfTheWhole) {
  for (int seed = 0; seed < 400; ++seed) {
    RandomStream random({}, 0, seed);
    const Tensor file = bytes_of(random_jpeg(random));
    const ImageView whole = decode(file, {}, {.strict = true}).value();
    for (int repeat = 0; repeat < 8; ++repeat) {
      const Region region = random_region(random, whole.extent);
      ASSERT_EQ(pixels_of(decode(file, region).value()), pixels_of(whole.cropped(region)))
          << "seed " << seed;
    }
  }
}

TEST(Decoder, DamageHasTheSameEffectOnARegionAsOnTheWhole) {
  int decoded = 0;
  for (int seed = 0; seed < 3000; ++seed) {
    RandomStream random({}, 1, seed);
    std::string bytes = random_jpeg(random);
    const std::int64_t place = random.below(std::ssize(bytes));
    if (seed % 4 == 0) bytes.erase(place, random.below(std::ssize(bytes) - place));
    if (seed % 4 == 1) bytes[place] = '\xff';
    if (seed % 4 > 1) bytes[place] = static_cast<char>(random.bits());
    const Tensor file = bytes_of(bytes);
    const DecodeOptions options{.max_pixels = 100'000};
    const std::optional<ImageView> whole = decode(file, {}, options);
    const Region region = whole ? random_region(random, whole->extent) : Region{0, 0, 1, 1};
    const std::optional<ImageView> part = decode(file, region, options);
    ASSERT_EQ(part.has_value(), whole.has_value()) << "seed " << seed;
    if (!whole) continue;
    ASSERT_EQ(pixels_of(*part), pixels_of(whole->cropped(region))) << "seed " << seed;
    ++decoded;
  }
  EXPECT_GT(decoded, 1000);
}

TEST(Decoder, EveryTruncationIsRefusedEvenForTheFirstPixel) {
  const Tensor image = synthetic_image(1, 24, 40);
  for (const std::string& file :
       {encode_jpeg(image), encode_jpeg(image, {.progressive = true}), encode_png(image)}) {
    EXPECT_TRUE(decode(bytes_of(file + "trailing bytes"), {}).has_value());
    for (std::size_t size = 0; size < file.size(); ++size) {
      ASSERT_FALSE(decode(bytes_of(file.substr(0, size)), Region{0, 0, 1, 1}).has_value()) << size;
    }
    EXPECT_THAT(decode_error(file.substr(0, file.size() - 30)), HasSubstr("the file is truncated"));
  }
}

TEST(Decoder, StrictFindsDamageInsideAWholeFile) {
  std::string file = encode_jpeg(synthetic_image(1, 64, 64));
  file.erase(file.size() - 200, 198);
  EXPECT_THAT(decode_error(file, {{"strict", true}}), HasSubstr("premature end of data segment"));
}

TEST(Decoder, RefusesOtherFormatsAndHugeImagesFromTheHeader) {
  EXPECT_THAT(decode_error("<html>Not found"),
              HasSubstr("BMP or PPM image: it starts with \"<html>"));
  std::string huge = encode_jpeg(synthetic_image(1, 8, 8));
  huge.replace(huge.find("\xff\xc0") + 5, 4, "\xea\x60\xea\x60");
  EXPECT_THAT(decode_error(huge), HasSubstr("60000x60000 pixels is over the limit of 200000000"));
  EXPECT_THAT(decode_error(encode_png(synthetic_image(1, 8, 8)), {{"max_pixels", 63}}),
              HasSubstr("limit of 63"));
}

TEST(Decoder, RefusesEndlessScans) {
  std::string file = encode_jpeg(synthetic_image(1, 8, 8), {.progressive = true});
  const std::size_t last_scan = file.rfind("\xff\xda");
  const std::string scan = file.substr(last_scan, file.size() - 2 - last_scan);
  for (int repeat = 0; repeat < 600; ++repeat) file.insert(last_scan, scan);
  EXPECT_THAT(decode_error(file), HasSubstr("500 scans"));
}

}  // namespace
}  // namespace headrace::test

#include "core/counters.h"
#include "tests/support/jpeg_support.h"
#include "tests/support/random_jpeg.h"
#include "tests/support/support.h"

namespace headrace::test {
namespace {

std::optional<ImageView> decode(const Tensor& file, std::optional<Region> region,
                                const DecodeOptions& options = {}) {
  return decode_region(file.values<std::uint8_t>(), region, options);
}

struct Indexing {
  DecodeOptions added_to(DecodeOptions options) {
    options.crop_indexes = &cache;
    options.counters = &counters;
    return options;
  }

  std::shared_ptr<CropIndexMemory> memory = std::make_shared<CropIndexMemory>(1 << 24);
  CropIndexCache cache{memory};
  Counters counters;
};

std::string decode_error(const std::string& file, const std::vector<Keyword>& keywords = {}) {
  return error_of<SampleError>([&] { result_of({"decoders.image", keywords}, bytes_of(file)); });
}

TEST(Decoder, ARegionEqualsThatPartOfTheWhole) {
  Indexing indexing;
  for (int seed = 0; seed < 600; ++seed) {
    RandomStream random({}, 0, seed);
    const Tensor file = bytes_of(random_jpeg(random));
    const std::int64_t least = seed % 3 == 0 ? 1 + random.below(30) : 0;
    const ImageView whole = decode(file, {}, {.strict = true, .downscale_to = least}).value();
    for (int repeat = 0; repeat < 8; ++repeat) {
      const Region region = random_region(random, whole.extent);
      const DecodeOptions plain{.downscale_to = least};
      for (const DecodeOptions& options : {plain, indexing.added_to(plain)}) {
        ASSERT_EQ(pixels_of(decode(file, region, options).value()),
                  pixels_of(whole.cropped(region)))
            << "seed " << seed << ", indexed " << (options.crop_indexes != nullptr);
      }
    }
  }
  EXPECT_GT(indexing.counters.values()["crops_spliced"], 2000);
}

TEST(Decoder, ARegionEqualsThatPartOfTheWholeAtEverySubsamplingAndScale) {
  Indexing indexing;
  RandomStream random({}, 3, 0);
  for (int steps = 0; steps < 16; ++steps) {
    const JpegOptions sampling{.chroma_step_x = 1 + steps / 4, .chroma_step_y = 1 + steps % 4};
    if (sampling.chroma_step_x * sampling.chroma_step_y > 8) continue;  // JPEG's limit.
    const Tensor file = bytes_of(encode_jpeg(synthetic_image(steps, 301, 203), sampling));
    for (const std::int64_t least : {0, 100, 50, 25}) {
      const ImageView whole = decode(file, {}, {.strict = true, .downscale_to = least}).value();
      for (int repeat = 0; repeat < 16; ++repeat) {
        const Region region = random_region(random, whole.extent);
        const DecodeOptions plain{.downscale_to = least};
        ASSERT_EQ(
            pixels_of(decode(file, region, repeat < 8 ? plain : indexing.added_to(plain)).value()),
            pixels_of(whole.cropped(region)))
            << sampling.chroma_step_x << "x" << sampling.chroma_step_y << " down to " << least;
      }
    }
  }
}

TEST(CropIndex, AWindowIsAFaultlessJpeg) {
  Indexing indexing;
  BufferPool pool;
  const Tensor file = bytes_of(encode_jpeg(synthetic_image(1, 300, 200), {90, 2, 2, false, 7}));
  const Region wanted{130, 70, 80, 90};
  const JpegCutout window = open_image(file.values<std::uint8_t>(), indexing.added_to({}))
                                ->as_plain_jpeg(wanted, pool)
                                .value();
  EXPECT_LT(3 * std::ssize(window.file), file.size_bytes());
  const Region within = wanted.moved(-window.covers.x, -window.covers.y);
  EXPECT_EQ(pixels_of(decode_region(window.file, within, {.strict = true}).value()),
            pixels_of(decode(file, wanted).value()));
}

TEST(CropIndex, AForgedOneDoesNoHarm) {
  Indexing indexing;
  int forged = 0;
  for (int seed = 0; seed < 1000; ++seed) {
    RandomStream random({}, 2, seed);
    const Tensor file = bytes_of(random_jpeg(random));
    const Region region = random_region(random, decode(file, {}).value().extent);
    decode(file, region, indexing.added_to({}));
    forged += damage_index(file.values<std::uint8_t>(), *indexing.memory, random) ? 1 : 0;
    ASSERT_TRUE(decode(file, region, indexing.added_to({})).has_value()) << "seed " << seed;
  }
  EXPECT_GT(forged, 300);
}

TEST(CropIndex, AFullCacheKeepsWhatItHasAndYieldsToTheNextJob) {
  const auto memory = std::make_shared<CropIndexMemory>(1200);
  const auto job = [&](int first_seed) {
    CropIndexCache cache(memory);
    Counters counters;
    for (int visit = 0; visit < 30; ++visit) {
      decode(bytes_of(encode_jpeg(synthetic_image(first_seed + visit % 10, 128, 128))),
             Region{40, 40, 8, 8}, {.crop_indexes = &cache, .counters = &counters});
    }
    return std::pair(counters.values()["crop_indexes_built"], counters.values()["crops_spliced"]);
  };
  // Two fit, and each is used twice more.
  EXPECT_THAT(job(0), testing::Pair(2, 4));
  EXPECT_THAT(job(10), testing::Pair(2, 4));
}

TEST(Decoder, DamageHasTheSameEffectOnARegionAsOnTheWhole) {
  Indexing indexing;
  int decoded = 0;
  for (int seed = 0; seed < 3000; ++seed) {
    RandomStream random({}, 1, seed);
    std::string bytes = random_jpeg(random);
    damage(bytes, random);
    const Tensor file = bytes_of(bytes);
    const DecodeOptions options{.max_pixels = 100'000};
    const std::optional<ImageView> whole =
        decode(file, {}, {.max_pixels = options.max_pixels, .libjpeg_only = true});
    const Region region = whole ? random_region(random, whole->extent) : Region{0, 0, 1, 1};
    const std::optional<ImageView> part = decode(file, region, options);
    ASSERT_EQ(part.has_value(), whole.has_value()) << "seed " << seed;
    const std::optional<ImageView> spliced = decode(file, region, indexing.added_to(options));
    ASSERT_EQ(spliced.has_value(), whole.has_value()) << "seed " << seed;
    if (!whole) continue;
    ASSERT_EQ(pixels_of(*spliced), pixels_of(*part)) << "seed " << seed;
    ASSERT_EQ(pixels_of(*part), pixels_of(whole->cropped(region))) << "seed " << seed;
    ++decoded;
  }
  EXPECT_GT(decoded, 1000);
  EXPECT_GT(indexing.counters.values()["crop_indexes_built"], 100);
}

// Splicing adds codes to a table. In the file itself, libjpeg takes such a code for damage.
TEST(Decoder, ACodeThatTheFileLacksIsDamage) {
  jpeg::Layout layout{.components = {{}},
                      .dc_tables = {{.counts = {1}, .symbols = {0}}},
                      .ac_tables = {{.counts = {1}, .symbols = {0}}},
                      .quantizers = {{}}};
  layout.quantizers[0].fill(64);
  const std::vector<std::uint8_t> header = layout.write_header(64, 8);
  // The first added code is a one and 15 zeros, for size 1. The other blocks are two zeros each.
  const Tensor file = bytes_of(std::string(header.begin(), header.end()) +
                               std::string("\x80\0\x80\0\0\xff\xd9", 7));
  const Region first{0, 0, 8, 8};
  const auto expected = pixels_of(decode(file, first, {.libjpeg_only = true}).value());
  Indexing indexing;
  EXPECT_EQ(pixels_of(decode(file, first).value()), expected);
  EXPECT_EQ(pixels_of(decode(file, first, indexing.added_to({})).value()), expected);
  EXPECT_EQ(indexing.counters.values()["crop_indexes_built"], 1);
  EXPECT_EQ(indexing.counters.values()["jpegs_left_to_libjpeg"], 1);
}

TEST(Decoder, EveryTruncationIsRefusedEvenForTheFirstPixel) {
  const Tensor image = synthetic_image(1, 24, 40);
  // A PNG's last chunk holds nothing. Like Pillow, libjpeg may or may not look for the last marker.
  for (const auto& [file, spare_bytes] :
       {std::pair(encode_jpeg(image), 2), std::pair(encode_jpeg(image, {.progressive = true}), 0),
        std::pair(encode_png(image), 12)}) {
    EXPECT_TRUE(decode(bytes_of(file + "trailing bytes"), {}).has_value());
    for (std::size_t size = 0; size < file.size() - spare_bytes; ++size) {
      ASSERT_FALSE(decode(bytes_of(file.substr(0, size)), Region{0, 0, 1, 1}).has_value()) << size;
    }
    EXPECT_THAT(decode_error(file.substr(0, file.size() - 30)), HasSubstr("the file is truncated"));
  }
}

TEST(Decoder, AStrayMarkerIsRefusedAtEveryPlaceAndForEveryRegion) {
  Indexing indexing;
  for (const int restart_interval : {0, 1000}) {
    const std::string whole =
        encode_jpeg(synthetic_image(1, 64, 64), {.restart_interval = restart_interval});
    const std::size_t scan = whole.find("\xff\xda") + 14;
    for (std::size_t place = scan; place + 4 < whole.size(); ++place) {
      const Tensor file = bytes_of(std::string(whole).replace(place, 2, "\xff\x77"));
      ASSERT_FALSE(decode(file, Region{0, 0, 1, 1}, indexing.added_to({})).has_value()) << place;
    }
  }
}

TEST(Decoder, RefusesTwelveBitsFromTheHeader) {
  std::string file = encode_jpeg(synthetic_image(1, 8, 8));
  file.replace(file.find("\xff\xc0"), 5, "\xff\xc1\x00\x11\x0c", 5);
  const Tensor bytes = bytes_of(file);
  EXPECT_THAT(error_of<SampleError>([&] { open_image(bytes.values<std::uint8_t>(), {}); }),
              HasSubstr("12-bit"));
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

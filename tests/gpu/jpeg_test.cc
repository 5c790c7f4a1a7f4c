// Our JPEG decoders against libjpeg. The GPU's kernels run on the host, and on a real GPU if there
// is one.

#include "core/system/environment.h"
#include "kernels/image/simd_kernels.h"
#include "tests/gpu/jpeg_oracle.h"
#include "tests/support/random_jpeg.h"
#include "tests/support/support.h"

namespace headrace::test {
namespace {

std::span<const std::uint8_t> span_of(const std::string& file) {
  return {reinterpret_cast<const std::uint8_t*>(file.data()), file.size()};
}

class OwnJpeg : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      if (GetParam() == "cuda") device = gpu::open_cuda(0);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    oracle.emplace(device.get());
  }
  void TearDown() override { simd::use_target(targets.front()); }

  // Each file is decoded with the next instruction set.
  std::string check(const std::string& file, int crops, RandomStream& random) {
    simd::use_target(targets[files_checked++ % targets.size()]);
    const std::string fault = oracle->check(span_of(file), crops, random, {.max_pixels = 1 << 24});
    return fault.empty() ? fault : fault + " on " + simd::active_target();
  }

  const std::vector<std::string> targets = simd::available_targets();
  std::size_t files_checked = 0;
  std::shared_ptr<gpu::Accelerator> device;
  std::optional<JpegOracle> oracle;
};

INSTANTIATE_TEST_SUITE_P(Gpu, OwnJpeg, ::testing::Values("host", "cuda"),
                         [](const auto& test) { return test.param; });

TEST_P(OwnJpeg, GeneratedFilesEqualLibjpeg) {
  constexpr int kCrops = 4;
  const std::int64_t files = environment_count("HEADRACE_JPEG_FILES", 300, 1 << 30);
  for (std::int64_t seed = 0; seed < files; ++seed) {
    RandomStream random({}, 0, seed);
    ASSERT_EQ(check(random_baseline_jpeg(random, seed % 50 == 0 ? 700 : 150), kCrops, random), "")
        << "seed " << seed;
  }
  EXPECT_EQ(oracle->by_libjpeg, 0);
  RecordProperty("by_own_decoders", std::to_string(oracle->by_own_decoders / 2));
}

TEST_P(OwnJpeg, DamagedFilesEqualLibjpeg) {
  const std::int64_t files = environment_count("HEADRACE_JPEG_FILES", 600, 1 << 30);
  for (std::int64_t seed = 0; seed < files; ++seed) {
    RandomStream random({}, 1, seed);
    std::string file = random_baseline_jpeg(random, 80);
    damage(file, random);
    ASSERT_EQ(check(file, 2, random), "") << "seed " << seed;
  }
  EXPECT_GT(oracle->by_own_decoders, files / 2);
  EXPECT_GT(oracle->by_libjpeg, files / 2);
}

TEST_P(OwnJpeg, BlocksOutOfRangeAreLeftToLibjpeg) {
  for (int seed = 0; seed < 60; ++seed) {
    RandomStream random({}, 2, seed);
    std::string file = encode_jpeg(synthetic_image(seed, 64, 48), {.quality = 100});
    // All its quantizers are 1. Larger ones first overflow the samples, and then the products.
    file.replace(file.find("\xff\xdb") + 5, 64, 64, static_cast<char>(1 + seed * seed / 14));
    ASSERT_EQ(check(file, 3, random), "") << "seed " << seed;
  }
  EXPECT_GT(oracle->by_own_decoders, 30);
  EXPECT_GT(oracle->by_libjpeg, 100);
}

// Several rounds of stretches on the CPU, and a blank half in which no guess falls into step.
TEST_P(OwnJpeg, ALargeFileWithABlankHalfEqualsLibjpeg) {
  RandomStream random({}, 3, 0);
  Tensor image = synthetic_image(1, 1700, 900);
  std::ranges::fill(image.mutable_values<std::uint8_t>().first(image.size_bytes() / 2), 90);
  const std::string file = encode_jpeg(image, {.quality = 97});
  ASSERT_GT(file.size(), 300'000);
  EXPECT_EQ(check(file, 1, random), "");
  EXPECT_EQ(oracle->by_libjpeg, 0);
}

TEST_P(OwnJpeg, RealFilesEqualLibjpeg) {
  const std::string folder = environment_text("HEADRACE_PHOTOS");
  if (folder.empty()) GTEST_SKIP() << "HEADRACE_PHOTOS names no folder";
  RandomStream random({}, 4, 0);
  for (const std::string& file : jpegs_in(folder))
    ASSERT_EQ(check(file, 3, random), "") << "the file of " << file.size() << " bytes";
  EXPECT_GT(oracle->by_own_decoders, oracle->by_libjpeg);
  RecordProperty("files", std::to_string(files_checked));
  RecordProperty("by_own_decoders", std::to_string(oracle->by_own_decoders / 6));
}

}  // namespace
}  // namespace headrace::test

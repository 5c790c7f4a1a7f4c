#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "formats/audio/audio_decoder.h"
#include "tests/support/jpeg_support.h"
#include "tests/support/support.h"

namespace headrace::test {
namespace {

// The pool's peak while the first pixel is read.
std::int64_t peak_bytes_of(const std::string& file) {
  BufferPool pool;
  const Tensor bytes = bytes_of(file);
  open_image(bytes.values<std::uint8_t>(), {})->read({0, 0, 1, 1}, pool);
  EXPECT_EQ(pool.stats().bytes_in_use, 0);
  return pool.stats().peak_bytes_in_use;
}

// Its header claims `side` pixels each way. libjpeg fills in what is missing.
std::string progressive_jpeg(int side) {
  const std::string stored = {static_cast<char>(side >> 8), static_cast<char>(side)};
  std::string file = encode_jpeg(synthetic_image(1, 8, 8), {.progressive = true});
  return file.replace(file.find("\xff\xc2") + 5, 4, stored + stored);
}

TEST(DecoderMemory, ThePoolCountsTheCoefficientsThatLibjpegHolds) {
  constexpr std::int64_t kCoefficientBytes = std::int64_t{1028} * 1028 * 3;
  const std::int64_t peak = peak_bytes_of(progressive_jpeg(1028));
  EXPECT_GT(peak, kCoefficientBytes);
  EXPECT_LT(peak, kCoefficientBytes * 11 / 10);
}

TEST(DecoderMemory, APngKeepsOnlyTheRowsOfItsRegion) {
  EXPECT_LT(peak_bytes_of(encode_png(synthetic_image(1, 300, 300))), 30'000);
}

TEST(DecoderMemory, ThePoolCountsASoundForAsLongAsItLives) {
  // An AU header for one channel of 8 bits at 257 Hz.
  const std::string header(".snd\0\0\0\x18\xff\xff\xff\xff\0\0\0\2\0\0\1\1\0\0\0\1", 24);
  const Tensor file = bytes_of(header + std::string(5000, '\x40'));
  BufferPool pool;
  {
    const Sound sound = decode_sound(file.chars(), {}, pool);
    EXPECT_EQ(sound.samples, std::vector<float>(5000, 0.5F));
    EXPECT_EQ(pool.stats().bytes_in_use, 20'000);
  }
  EXPECT_EQ(pool.stats().bytes_in_use, 0);
}

TEST(DecoderMemory, ALibraryThatRunsOutOfItBlamesTheMachine) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer ends the process when an allocation fails";
#endif
  const std::string file = progressive_jpeg(14'000);  // 588 MB of coefficients.
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_AS, &before), 0);
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlimit tight{pages * getpagesize() + (64 << 20), before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_AS, &tight), 0);
  EXPECT_THROW(peak_bytes_of(file), MachineError);
  ASSERT_EQ(setrlimit(RLIMIT_AS, &before), 0);
}

}  // namespace
}  // namespace headrace::test

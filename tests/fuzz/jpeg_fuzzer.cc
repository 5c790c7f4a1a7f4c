// The input is a JPEG. On the CPU and by the GPU's kernels, with or without a crop index, a region
// must equal that part of libjpeg's whole image. A damaged index must do no harm.

#include <cstdio>
#include <cstdlib>

#include "kernels/image/simd_kernels.h"
#include "tests/gpu/jpeg_oracle.h"

using namespace headrace;

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const std::vector<std::string> targets = simd::available_targets();
  static test::JpegOracle oracle;
  static test::KernelDecoder kernels;
  const std::span file(data, size);
  RandomStream random({hash64({reinterpret_cast<const char*>(data), size})}, 0, 0);
  simd::use_target(targets[random.below(std::ssize(targets))]);
  DecodeOptions options{.max_pixels = 30'000, .downscale_to = random.below(8) == 0 ? 8 : 0};
  if (const std::string fault = oracle.check(file, 2, random, options); !fault.empty()) {
    std::puts(fault.c_str());
    std::fflush(stdout);
    std::abort();
  }

  const auto memory = std::make_shared<CropIndexMemory>(1 << 24);
  CropIndexCache indexes(memory);
  options.crop_indexes = &indexes;
  const std::optional<ImageView> whole = test::decode_region(file, {}, options);
  if (whole && test::damage_index(file, *memory, random)) {
    const Region region = test::random_region(random, whole->extent);
    test::decode_region(file, region, options);
    kernels.decode(file, region, options);
    BufferPool pool;
    open_image(file, options)->as_plain_jpeg(region, pool);
  }
  return 0;
}

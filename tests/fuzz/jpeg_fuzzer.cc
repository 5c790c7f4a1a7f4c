// The input is a JPEG. With or without a crop index, a region must equal that part of libjpeg's
// whole image, and a damaged index must do no harm.

#include <cstdlib>

#include "core/hash.h"
#include "core/random.h"
#include "formats/jpeg/index_cache.h"
#include "tests/support/jpeg_support.h"

using namespace headrace;

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::span file(data, size);
  RandomStream random({hash64({reinterpret_cast<const char*>(data), size})}, 0, 0);
  DecodeOptions options{
      .max_pixels = 100'000, .downscale_to = random.below(4) == 0 ? 8 : 0, .libjpeg_only = true};
  const std::optional<ImageView> whole = test::decode_region(file, {}, options);

  const auto memory = std::make_shared<CropIndexMemory>(1 << 24);
  CropIndexCache indexes(memory);
  options.crop_indexes = &indexes;
  options.libjpeg_only = false;
  for (int repeat = 0; repeat < 5; ++repeat) {
    options.builds_index = repeat > 1;
    const Region region = whole ? test::random_region(random, whole->extent) : Region{0, 0, 1, 1};
    const std::optional<ImageView> part = test::decode_region(file, region, options);
    if (part.has_value() != whole.has_value()) std::abort();
    if (part && test::pixels_of(*part) != test::pixels_of(whole->cropped(region))) std::abort();
  }
  if (whole && test::damage_index(file, *memory, random))
    test::decode_region(file, test::random_region(random, whole->extent), options);
  return 0;
}

#pragma once

#include <string>

#include "core/counters.h"
#include "tests/gpu/kernel_decoder.h"
#include "tests/support/jpeg_support.h"

namespace headrace::test {

// Compares our JPEG decoders with libjpeg's decode of the whole image. The tests and the fuzzer
// share it.
class JpegOracle {
 public:
  explicit JpegOracle(gpu::Accelerator* accelerator = nullptr) : kernels_(accelerator) {}

  // Decodes `crops` random regions of the file in four ways: on the CPU and by the GPU's kernels,
  // each without an index and with one. Returns what went wrong first, or an empty string.
  std::string check(std::span<const std::uint8_t> file, int crops, RandomStream& random,
                    DecodeOptions options = {}) {
    options.libjpeg_only = true;
    const std::optional<ImageView> whole = decode_region(file, {}, options);
    options.libjpeg_only = false;
    if (!whole) return decode_region(file, Region{0, 0, 1, 1}, options) ? "it took a bad file" : "";
    CropIndexCache by_cpu(std::make_shared<CropIndexMemory>(1 << 24));
    CropIndexCache by_kernels(std::make_shared<CropIndexMemory>(1 << 24));
    options.crop_indexes = &by_cpu;
    decode_region(file, Region{0, 0, 1, 1}, options);
    options.crop_indexes = &by_kernels;
    kernels_.decode(file, {0, 0, 1, 1}, options);
    const std::string hash = Hasher().add_bytes(std::as_bytes(file)).hex();
    const auto marks = [&](CropIndexCache& cache) {
      return cache.find(hash) ? *cache.find(hash) : jpeg::CropIndex();
    };
    if (options.downscale_to == 0 && marks(by_cpu) != marks(by_kernels)) return "the marks differ";

    for (int crop = 0; crop < crops; ++crop) {
      const Region all{0, 0, whole->extent.width, whole->extent.height};
      const Region region = crop == 0 ? all : random_region(random, whole->extent);
      const std::vector<std::uint8_t> expected = pixels_of(whole->cropped(region));
      for (CropIndexCache* cache : {static_cast<CropIndexCache*>(nullptr), &by_cpu}) {
        options.crop_indexes = cache;
        if (const char* fault = compare(file, region, options, expected))
          return fault + std::string(cache == nullptr ? " without an index" : " with an index");
      }
    }
    return "";
  }

  // Of the regions, counted once without an index and once with one.
  std::int64_t by_own_decoders = 0;
  std::int64_t by_libjpeg = 0;

 private:
  const char* compare(std::span<const std::uint8_t> file, Region region, DecodeOptions options,
                      const std::vector<std::uint8_t>& expected) {
    Counters counters;
    options.counters = &counters;
    const std::optional<ImageView> on_cpu = decode_region(file, region, options);
    if (!on_cpu) return "it refused a good file";
    if (pixels_of(*on_cpu) != expected) return "the CPU's pixels differ";
    const bool is_own = !counters.values().contains("jpegs_left_to_libjpeg");
    ++(is_own ? by_own_decoders : by_libjpeg);
    const std::optional<ImageView> on_gpu = kernels_.decode(file, region, options);
    if (on_gpu.has_value() != is_own) return "only one of our decoders took it";
    return on_gpu && pixels_of(*on_gpu) != expected ? "the kernels' pixels differ" : nullptr;
  }

  KernelDecoder kernels_;
};

}  // namespace headrace::test

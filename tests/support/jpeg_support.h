#pragma once

#include <optional>
#include <vector>

#include "core/error.h"
#include "core/hash.h"
#include "core/random.h"
#include "formats/image/image_decoder.h"
#include "formats/image/image_encoder.h"
#include "formats/jpeg/index_cache.h"
#include "kernels/image/write_pixels.h"
#include "tools/demo/synthetic_image.h"

// For the decoder's tests and its fuzzer.
namespace headrace::test {

inline std::vector<std::uint8_t> pixels_of(const ImageView& view) {
  Tensor packed = Tensor::zeros(DType::uint8, {view.extent.height, view.extent.width, 3});
  copy_pixels(view, ImageView::of(packed));
  return {packed.values<std::uint8_t>().begin(), packed.values<std::uint8_t>().end()};
}

// Nothing if the file is refused.
inline std::optional<ImageView> decode_region(std::span<const std::uint8_t> file,
                                              std::optional<Region> region,
                                              const DecodeOptions& options = {}) {
  static BufferPool pool;
  try {
    const auto image = open_image(file, options);
    return image->read(region.value_or(Region{0, 0, image->extent().width, image->extent().height}),
                       pool);
  } catch (const SampleError&) {
    return std::nullopt;
  }
}

inline Region random_region(RandomStream& random, Extent extent) {
  const std::int64_t x = random.below(extent.width);
  const std::int64_t y = random.below(extent.height);
  return {x, y, 1 + random.below(extent.width - x), 1 + random.below(extent.height - y)};
}

// As only a forger could, since stored indexes have a checksum. False if the file has no index.
inline bool damage_index(std::span<const std::uint8_t> file, CropIndexMemory& memory,
                         RandomStream& random) {
  const std::string hash = Hasher().add_bytes(std::as_bytes(file)).hex();
  const SharedCropIndex found = memory.find(hash);
  if (!found || found->empty()) return false;
  jpeg::CropIndex index = *found;
  const std::span bytes = std::as_writable_bytes(std::span(index));
  for (std::int64_t count = 1 + random.below(8); count > 0; --count)
    bytes[random.below(std::ssize(bytes))] ^= std::byte{1} << random.below(8);
  if (random.below(10) == 0) index.pop_back();
  return memory.keep(hash, std::make_shared<const jpeg::CropIndex>(std::move(index)), 0);
}

}  // namespace headrace::test

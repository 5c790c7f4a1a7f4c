#pragma once

#include <cstdint>

#include "core/tensor.h"

namespace headrace {

// A uint8 HWC picture of discs on a gradient, with grain, so that it compresses like a photo.
Tensor synthetic_image(std::uint64_t seed, std::int64_t width, std::int64_t height,
                       std::int64_t channels = 3);

}  // namespace headrace

#pragma once

#include <string>

#include "core/tensor.h"

namespace headrace {

// `image` is uint8 HWC with 1 (grey), 3 (RGB) or 4 (RGBA) channels.
std::string encode_png(const Tensor& image);

}  // namespace headrace

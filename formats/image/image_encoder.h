#pragma once

#include <string>

#include "core/tensor.h"

// Both encoders take a uint8 image with layout HWC, return the bytes of a file, and throw Error.
namespace headrace {

// The image has 1 (grey), 3 (RGB) or 4 (RGBA) channels.
std::string encode_png(const Tensor& image);

struct JpegOptions {
  int quality = 90;
  int chroma_step_x = 2;  // Pixels per chroma sample.
  int chroma_step_y = 2;
  bool progressive = false;
  int restart_interval = 0;  // In MCUs, or 0 for no restarts.
};

// The image has 1 (grey), 3 (RGB) or 4 (inverted CMYK) channels.
std::string encode_jpeg(const Tensor& image, const JpegOptions& options = {});

}  // namespace headrace

#include "formats/image/image_encoder.h"

#include <fmt/format.h>
#include <png.h>

#include "core/error.h"
#include "formats/codec_failure.h"

namespace headrace {

std::string encode_png(const Tensor& image) {
  const Shape& shape = image.shape();
  if (shape.rank() != 3 || (shape[2] != 1 && shape[2] != 3 && shape[2] != 4)) {
    throw Error(fmt::format("cannot write shape {} as a PNG", to_string(shape)));
  }
  png_image header{};
  header.version = PNG_IMAGE_VERSION;
  header.height = shape[0];
  header.width = shape[1];
  header.format =
      (shape[2] >= 3 ? PNG_FORMAT_FLAG_COLOR : 0) | (shape[2] == 4 ? PNG_FORMAT_FLAG_ALPHA : 0);
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string file(size, '\0');
  forget_earlier_failures();
  if (png_image_write_to_memory(&header, file.data(), &size, 0, image.values<std::uint8_t>().data(),
                                0, nullptr) == 0) {
    fail_in_codec("cannot write a PNG", header.message);
  }
  file.resize(size);
  return file;
}

}  // namespace headrace

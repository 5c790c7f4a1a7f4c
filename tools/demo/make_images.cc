// Writes class folders of generated JPEGs, for a demo without photos.

#include <fmt/format.h>

#include <filesystem>

#include "core/file.h"
#include "core/system/log.h"
#include "formats/image/image_encoder.h"
#include "tools/demo/synthetic_image.h"

int main(int argc, char** argv) try {
  using namespace headrace;
  constexpr int kImages = 256;
  constexpr int kClasses = 8;
  if (argc != 2) throw Error("usage: headrace-make-images FOLDER");
  for (int index = 0; index < kImages; ++index) {
    const std::filesystem::path folder =
        std::filesystem::path(argv[1]) / fmt::format("class{}", index % kClasses);
    std::filesystem::create_directories(folder);
    const Tensor image =
        index % 3 == 0 ? synthetic_image(index, 375, 500) : synthetic_image(index, 500, 375);
    write_file_atomically(folder / fmt::format("{:03}.jpg", index), encode_jpeg(image));
  }
  return 0;
} catch (const std::exception& error) {
  headrace::log_error(error.what());
  return 1;
}

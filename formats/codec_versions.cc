#include "formats/codec_versions.h"

#include <fmt/format.h>
#include <png.h>
#include <sndfile.h>
#include <tiffio.h>
#include <webp/decode.h>

#include <string_view>

#include "formats/video/tracks.h"

// jpeglib.h needs the standard library's FILE to be declared first.
#include <jpeglib.h>

namespace headrace {

std::vector<std::string> codec_versions() {
  const std::string_view tiff = TIFFGetVersion();
  const int webp = WebPGetDecoderVersion();
  // libjpeg-turbo has no call for its version, so this reports the one that Headrace was built
  // with.
  constexpr int kJpeg = LIBJPEG_TURBO_VERSION_NUMBER;
  return {
      fmt::format("libjpeg-turbo {}.{}.{}", kJpeg / 1'000'000, kJpeg / 1000 % 1000, kJpeg % 1000),
      fmt::format("libpng {}", png_get_libpng_ver(nullptr)),
      std::string(tiff.substr(0, tiff.find('\n'))),
      fmt::format("libwebp {}.{}.{}", webp >> 16, webp >> 8 & 0xff, webp & 0xff),
      sf_version_string(),
      video::ffmpeg_version()};
}

}  // namespace headrace

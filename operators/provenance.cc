#include "operators/provenance.h"

#include <fmt/format.h>
#include <png.h>
#include <sndfile.h>
#include <soxr.h>
#include <tiffio.h>
#include <webp/decode.h>

#include <set>
#include <string_view>

// It needs the standard library's FILE to be declared first.
#include <jpeglib.h>

namespace headrace {

std::vector<std::string> library_versions() {
  const std::string_view tiff = TIFFGetVersion();
  const int webp = WebPGetDecoderVersion();
  // libjpeg-turbo has no call for its version, so that is the one that Headrace was built with.
  constexpr int kJpeg = LIBJPEG_TURBO_VERSION_NUMBER;
  return {
      fmt::format("libjpeg-turbo {}.{}.{}", kJpeg / 1'000'000, kJpeg / 1000 % 1000, kJpeg % 1000),
      fmt::format("libpng {}", png_get_libpng_ver(nullptr)),
      std::string(tiff.substr(0, tiff.find('\n'))),
      fmt::format("libwebp {}.{}.{}", webp >> 16, webp >> 8 & 0xff, webp & 0xff),
      sf_version_string(),
      soxr_version()};
}

std::vector<std::string> plugins_of(const Graph& graph, const SchemaSet& schemas) {
  std::set<std::string> plugins;
  for (const Node& node : graph.nodes) {
    const std::string& digest = schemas.at(node.op)->plugin_digest;
    if (!digest.empty()) plugins.insert(fmt::format("{} from {}", node.op, digest));
  }
  return {plugins.begin(), plugins.end()};
}

}  // namespace headrace

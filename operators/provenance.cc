#include "operators/provenance.h"

#include <fmt/format.h>
#include <gnu/libc-version.h>

#include <set>

#include "formats/codec_versions.h"
#include "kernels/audio/resample_sound.h"

namespace headrace {

std::vector<std::string> library_versions() {
  std::vector<std::string> versions = codec_versions();
  versions.push_back(sound_resampler_version());
  return versions;
}

std::string c_library_version() { return fmt::format("glibc {}", gnu_get_libc_version()); }

std::vector<std::string> plugins_of(const Graph& graph, const SchemaSet& schemas) {
  std::set<std::string> plugins;
  for (const Vertex& vertex : graph.vertices) {
    const std::string& digest = schemas.at(vertex.op)->plugin_digest;
    if (!digest.empty()) plugins.insert(fmt::format("{} from {}", vertex.op, digest));
  }
  return {plugins.begin(), plugins.end()};
}

}  // namespace headrace

#include "operators/plugin.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "core/file.h"
#include "core/hash.h"
#include "core/limits.h"

namespace headrace {
namespace {

// Returns "0.2" for "0.2.1". Releases that agree in these two numbers have one binary interface.
std::string_view series_of(std::string_view version) {
  return version.substr(0, version.rfind('.'));
}

}  // namespace

void Registry::load_plugin(const std::filesystem::path& path) {
  blaming("plugin " + path.string(), [&] {
    // The path is made absolute, since dlopen would look for a bare name among the system's
    // libraries. The library is never closed, since schemas and operators point into its code.
    void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw Error(dlerror());  // NOLINT(concurrency-mt-unsafe): per thread.
    if (plugins_.contains(library)) return;
    const auto version =
        reinterpret_cast<const char* (*)()>(dlsym(library, "headrace_plugin_version"));
    const auto add = reinterpret_cast<void (*)(Registry&)>(dlsym(library, "headrace_plugin_add"));
    if (version == nullptr || add == nullptr) throw Error("it does not use HEADRACE_PLUGIN");
    if (series_of(version()) != series_of(kVersion)) {
      throw Error(fmt::format("it was built for Headrace {}, and this is {}; build it again",
                              version(), kVersion));
    }
    Registry extended = *this;
    extended.is_on_every_node_ = true;
    extended.plugin_digest_ = Hasher().add_text(read_file(path, limits::kTensorBytes)).hex();
    try {
      add(extended);
    } catch (const std::exception& error) {
      throw Error(error.what());
    }
    extended.is_on_every_node_ = false;
    extended.plugin_digest_.clear();
    extended.plugins_.insert(library);
    *this = std::move(extended);
  });
}

}  // namespace headrace

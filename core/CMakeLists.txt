file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
headrace_library(core
  SOURCES ${sources}
  PUBLIC Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json spdlog::spdlog PkgConfig::xxhash)

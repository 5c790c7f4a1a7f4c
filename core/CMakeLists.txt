headrace_folder(core
  LIBRARIES nlohmann_json::nlohmann_json spdlog::spdlog PkgConfig::xxhash)
target_link_libraries(headrace_core PUBLIC Threads::Threads)

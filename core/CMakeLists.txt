headrace_library(core
  SOURCES batch.cc buffer_pool.cc compute_pool.cc dtype.cc environment.cc file.cc file_access.cc
          hash.cc json_export.cc log.cc machine.cc memory.cc npy.cc parallel.cc permutation.cc
          profile_text.cc random.cc shape.cc tensor.cc text.cc trace.cc verdict.cc
  PUBLIC Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json spdlog::spdlog PkgConfig::xxhash)

headrace_library(core
  SOURCES batch.cc buffer_pool.cc compute_pool.cc dtype.cc file.cc file_access.cc hash.cc
          log.cc memory.cc npy.cc parallel.cc permutation.cc random.cc shape.cc tensor.cc text.cc
  PUBLIC Threads::Threads
  PRIVATE spdlog::spdlog PkgConfig::xxhash)

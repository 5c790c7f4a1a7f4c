file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
headrace_library(operators
  SOURCES ${sources}
  PUBLIC headrace::graph
  PRIVATE JPEG::JPEG PNG::PNG PkgConfig::codecs PkgConfig::highway PkgConfig::soxr
          PkgConfig::storage simdjson::simdjson ${CMAKE_DL_LIBS}
          GIF::GIF ZLIB::ZLIB ${UTF8PROC_LIBRARY})
# Nothing reads errno or the floating-point flags, and keeping them would stop the vectorizer.
set_source_files_properties(expression/evaluate.cc image/enhance.cc image/mixing.cc sweeps/submit.cc
  PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math")

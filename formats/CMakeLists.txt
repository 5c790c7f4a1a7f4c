headrace_folder(formats USES storage kernels
  LIBRARIES GIF::GIF JPEG::JPEG PNG::PNG ZLIB::ZLIB PkgConfig::archives PkgConfig::codecs
            PkgConfig::parquet simdjson::simdjson ${CMAKE_DL_LIBS})
target_include_directories(headrace_formats SYSTEM PRIVATE ${ffmpeg_INCLUDE_DIRS})
target_compile_definitions(headrace_formats PRIVATE
  HEADRACE_FFMPEG_LIBRARY="${HEADRACE_FFMPEG_LIBRARY}")

headrace_folder(formats USES storage kernels
  LIBRARIES GIF::GIF JPEG::JPEG PNG::PNG ZLIB::ZLIB PkgConfig::archives PkgConfig::codecs
            PkgConfig::parquet simdjson::simdjson)

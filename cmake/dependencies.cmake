# tools/dev installs all of these from Debian.
find_path(CAF_INCLUDE_DIR caf/actor_system.hpp)
if(NOT CAF_INCLUDE_DIR)
  message(FATAL_ERROR "Libraries are missing. On Debian and Ubuntu, `tools/dev packages` installs "
    "them. A wheel needs none; see docs/installing.md.")
endif()
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Boost 1.81 CONFIG REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(CapnProto CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_package(GIF 5.1 REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(simdjson CONFIG REQUIRED)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET libtiff-4>=4.5 libwebp libwebpdemux sndfile ogg vorbis)
# Only their headers. The libraries are loaded when they are first needed; see formats/video/ffmpeg.h.
pkg_check_modules(ffmpeg REQUIRED libavformat>=59.27 libavcodec libavutil)
string(REGEX MATCH "^[0-9]+" avformat_release ${ffmpeg_libavformat_VERSION})
if(NOT HEADRACE_FFMPEG_LIBRARY)
  set(HEADRACE_FFMPEG_LIBRARY libavformat.so.${avformat_release})
endif()
pkg_check_modules(archives REQUIRED IMPORTED_TARGET libarchive libisal)
pkg_check_modules(parquet REQUIRED IMPORTED_TARGET thrift snappy libzstd liblz4 libbrotlidec)
pkg_check_modules(remote REQUIRED IMPORTED_TARGET libcurl>=7.87 pugixml)
pkg_check_modules(soxr REQUIRED IMPORTED_TARGET soxr)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib libcrypto) # Its header calls that too.
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
find_path(KISSFFT_INCLUDE_DIR kissfft/kissfft.hh REQUIRED)
include_directories(SYSTEM ${KISSFFT_INCLUDE_DIR} ${RANDOM123_INCLUDE_DIR} ${PROTOZERO_INCLUDE_DIR})

# CAF 0.17 ships no CMake package.
find_library(CAF_CORE_LIBRARY NAMES caf_core caf_core_static REQUIRED)
add_library(caf::core UNKNOWN IMPORTED)
set_target_properties(caf::core PROPERTIES
  IMPORTED_LOCATION ${CAF_CORE_LIBRARY}
  INTERFACE_INCLUDE_DIRECTORIES ${CAF_INCLUDE_DIR}
  INTERFACE_LINK_LIBRARIES Threads::Threads)

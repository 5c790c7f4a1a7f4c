# tools/dev installs all of these from Debian.
find_path(CAF_INCLUDE_DIR caf/actor_system.hpp)
if(NOT CAF_INCLUDE_DIR)
  message(FATAL_ERROR "Libraries are missing. On Debian 12, `tools/dev packages` installs them.")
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
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(simdjson CONFIG REQUIRED)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET libtiff-4>=4.5 libwebp libwebpdemux sndfile)
pkg_check_modules(storage REQUIRED IMPORTED_TARGET libarchive libcurl>=7.87 libisal pugixml)
pkg_check_modules(soxr REQUIRED IMPORTED_TARGET soxr)
pkg_check_modules(exif REQUIRED IMPORTED_TARGET libexif)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
find_path(KISSFFT_INCLUDE_DIR kissfft/kissfft.hh REQUIRED)
include_directories(SYSTEM ${KISSFFT_INCLUDE_DIR} ${RANDOM123_INCLUDE_DIR} ${PROTOZERO_INCLUDE_DIR})

# CAF 0.17 ships no CMake package.
find_library(CAF_CORE_LIBRARY caf_core REQUIRED)
add_library(caf::core UNKNOWN IMPORTED)
set_target_properties(caf::core PROPERTIES
  IMPORTED_LOCATION ${CAF_CORE_LIBRARY}
  INTERFACE_INCLUDE_DIRECTORIES ${CAF_INCLUDE_DIR}
  INTERFACE_LINK_LIBRARIES Threads::Threads)

# Sets `sources` to the code for a schema. Clang refuses Cap'n Proto 0.9's headers as C++20.
function(headrace_schema sources schema)
  capnp_generate_cpp(generated headers ${schema})
  set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -std=c++17)
  set(${sources} ${generated} PARENT_SCOPE)
endfunction()

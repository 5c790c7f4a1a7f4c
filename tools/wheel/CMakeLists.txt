# Builds the libraries that fetch.py has unpacked, into $HEADRACE_WHEEL/root/usr.
#
# They are static, so that none can meet another copy of itself in the process. Those under the
# LGPL go into one shared library instead, libheadrace-media.so, which users can replace.
cmake_minimum_required(VERSION 3.25)
project(headrace_wheel_libraries LANGUAGES NONE)
include(ExternalProject)
include(toolchain.cmake)

set(sources $ENV{HEADRACE_WHEEL}/sources)
set(prefix $ENV{HEADRACE_WHEEL}/root/usr)
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
set(make make -j${cores})
# Debian's optimization and hardening. Other settings would round lossy sound differently.
set(plain_flags
  "-O2 -fPIC -fstack-protector-strong -D_FORTIFY_SOURCE=2 -ffunction-sections -fdata-sections")
set(flags "${plain_flags} -ffile-prefix-map=$ENV{HEADRACE_WHEEL}/=")
set(environment env CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} CFLAGS=${flags}
  CXXFLAGS=${flags} PKG_CONFIG_LIBDIR=${prefix}/lib/pkgconfig)
# OpenSSL and FFmpeg record how they were built, which must name no folder of this machine.
set(by_name env PATH=${toolchain}/bin:$ENV{PATH})
file(MAKE_DIRECTORY ${prefix}/lib/pkgconfig ${prefix}/include)

function(library name)
  ExternalProject_Add(${name} SOURCE_DIR ${sources}/${name} LOG_CONFIGURE ON LOG_BUILD ON
    LOG_INSTALL ON LOG_OUTPUT_ON_FAILURE ON ${ARGN})
endfunction()

# with_cmake(NAME [options] [IN subfolder] [AFTER libraries]). Options lack their -D.
function(with_cmake name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" IN AFTER)
  set(options CMAKE_TOOLCHAIN_FILE=${PROJECT_SOURCE_DIR}/toolchain.cmake CMAKE_BUILD_TYPE=Release
    CMAKE_C_FLAGS_RELEASE=-DNDEBUG CMAKE_CXX_FLAGS_RELEASE=-DNDEBUG CMAKE_INSTALL_PREFIX=${prefix}
    CMAKE_INSTALL_LIBDIR=lib BUILD_SHARED_LIBS=OFF BUILD_TESTING=OFF ${arg_UNPARSED_ARGUMENTS})
  list(TRANSFORM options PREPEND -D)
  library(${name} DEPENDS ${arg_AFTER}
    CONFIGURE_COMMAND ${environment} cmake -G Ninja <SOURCE_DIR>/${arg_IN} ${options}
    BUILD_COMMAND ninja -j${cores} INSTALL_COMMAND ninja install)
endfunction()

# with_configure(NAME [options] [IN subfolder] [AFTER libraries]). Only the subfolder is built.
function(with_configure name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" IN AFTER)
  library(${name} DEPENDS ${arg_AFTER}
    CONFIGURE_COMMAND ${environment} <SOURCE_DIR>/configure --prefix=${prefix} --disable-shared
      --disable-maintainer-mode --disable-dependency-tracking ${arg_UNPARSED_ARGUMENTS}
    BUILD_COMMAND ${make} -C ./${arg_IN} INSTALL_COMMAND make -C ./${arg_IN} install)
endfunction()

# in_place(NAME MAKE arguments ARCHIVE file HEADERS files [INTO subfolder]), for a plain Makefile
# that would install programs too.
function(in_place name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ARCHIVE;INTO" "MAKE;HEADERS")
  library(${name} BUILD_IN_SOURCE ON CONFIGURE_COMMAND true
    BUILD_COMMAND ${environment} ${make} CC=${CMAKE_C_COMPILER} ${arg_MAKE}
    INSTALL_COMMAND cp ${arg_ARCHIVE} ${prefix}/lib
    COMMAND install -D -m644 -t ${prefix}/include/${arg_INTO} ${arg_HEADERS})
endfunction()

# For the libraries that are not installed with a file for pkg-config.
function(describe name libraries)
  file(WRITE ${prefix}/lib/pkgconfig/${name}.pc "Name: ${name}\nDescription: ${name}\n"
    "Version: 0\nCflags: -I${prefix}/include\nLibs: -L${prefix}/lib ${libraries}\n")
endfunction()

# Compression
library(zlib CONFIGURE_COMMAND ${environment} <SOURCE_DIR>/configure --static --prefix=${prefix}
  BUILD_COMMAND ${make} libz.a INSTALL_COMMAND make install)
in_place(bzip2 MAKE CFLAGS=${flags} libbz2.a ARCHIVE libbz2.a HEADERS bzlib.h)
in_place(libdeflate MAKE libdeflate.a ARCHIVE libdeflate.a HEADERS libdeflate.h)
in_place(libisal MAKE -f Makefile.unx lib_name=libisal.a lib ARCHIVE libisal.a
  HEADERS include/crc.h INTO isa-l)
in_place(lz4 MAKE -C lib liblz4.a ARCHIVE lib/liblz4.a HEADERS lib/lz4.h)
in_place(xxhash MAKE libxxhash.a ARCHIVE libxxhash.a HEADERS xxhash.h)
describe(libisal -lisal)
describe(liblz4 -llz4)
describe(libxxhash -lxxhash)
with_configure(xz-utils --disable-nls IN src/liblzma)
with_cmake(libzstd ZSTD_BUILD_SHARED=OFF ZSTD_BUILD_PROGRAMS=OFF ZSTD_LEGACY_SUPPORT=ON
  CMAKE_C_FLAGS_RELEASE=-DZSTD_TRACE=0 IN build/cmake)
with_cmake(snappy SNAPPY_BUILD_TESTS=OFF SNAPPY_BUILD_BENCHMARKS=OFF)
describe(snappy -lsnappy)
library(brotli
  CONFIGURE_COMMAND ${environment} cmake -G Ninja <SOURCE_DIR>
  BUILD_COMMAND ninja brotlidec-static brotlicommon-static
  INSTALL_COMMAND cp libbrotlidec-static.a ${prefix}/lib/libbrotlidec.a
  COMMAND cp libbrotlicommon-static.a ${prefix}/lib/libbrotlicommon.a
  COMMAND cp -r <SOURCE_DIR>/c/include/brotli ${prefix}/include)
describe(libbrotlidec "-lbrotlidec -lbrotlicommon")
with_configure(libarchive CPPFLAGS=-I${prefix}/include LDFLAGS=-L${prefix}/lib --without-openssl
  --without-xml2 --without-expat --without-lz4 --without-libb2 --disable-acl --disable-xattr
  --disable-bsdtar --disable-bsdcat --disable-bsdcpio AFTER zlib bzip2 xz-utils libzstd)
describe(iconv "") # It is part of glibc.

# Images. TIFF lacks JBIG, whose library is under the GPL.
in_place(giflib MAKE CFLAGS=${flags} libgif.a ARCHIVE libgif.a HEADERS gif_lib.h)
with_cmake(libjpeg-turbo ENABLE_SHARED=OFF WITH_TURBOJPEG=OFF REQUIRE_SIMD=ON
  CMAKE_POSITION_INDEPENDENT_CODE=ON CMAKE_INSTALL_LIBDIR=${prefix}/lib)
with_cmake(libpng1.6 PNG_SHARED=OFF PNG_TESTS=OFF PNG_EXECUTABLES=OFF AFTER zlib)
with_cmake(lerc)
with_configure(libwebp --enable-libwebpdemux --disable-gl --disable-sdl --disable-png
  --disable-jpeg --disable-tiff --disable-gif)
with_cmake(tiff jbig=OFF cxx=OFF tiff-tools=OFF tiff-tests=OFF tiff-contrib=OFF tiff-docs=OFF
  AFTER zlib libdeflate xz-utils libzstd libjpeg-turbo libwebp lerc)

# Servers. The machine's openssl.cnf is written for its own OpenSSL, so this one does not read it.
library(openssl
  CONFIGURE_COMMAND ${by_name} CC=${triplet}-gcc CFLAGS=${plain_flags}
    <SOURCE_DIR>/Configure linux-x86_64 --prefix=/usr --libdir=lib
    --openssldir=/etc/ssl no-shared no-module no-dso no-engine no-legacy no-autoload-config
    no-tests enable-ec_nistp_64_gcc_128
  BUILD_COMMAND ${by_name} ${make} build_libs
  INSTALL_COMMAND ${by_name} make install_dev DESTDIR=${prefix}/..)
with_cmake(curl HTTP_ONLY=ON BUILD_CURL_EXE=OFF CURL_USE_LIBPSL=OFF CURL_USE_LIBSSH2=OFF
  CURL_ZSTD=ON CURL_BROTLI=ON CURL_CA_BUNDLE=none CURL_CA_PATH=none
  CURL_DISABLE_OPENSSL_AUTO_LOAD_CONFIG=ON AFTER openssl zlib libzstd brotli)
file(COPY ${sources}/cpp-httplib/httplib.h DESTINATION ${prefix}/include)
describe(cpp-httplib "")

# The rest of the C++
with_cmake(actor-framework CAF_BUILD_STATIC_ONLY=ON CAF_NO_IO=ON CAF_NO_OPENSSL=ON CAF_NO_OPENCL=ON
  CAF_NO_EXAMPLES=ON CAF_NO_UNIT_TESTS=ON CAF_NO_DOC=ON)
with_cmake(capnproto WITH_OPENSSL=OFF)
with_cmake(fmtlib FMT_TEST=OFF FMT_DOC=OFF)
with_cmake(spdlog SPDLOG_FMT_EXTERNAL=ON SPDLOG_BUILD_EXAMPLE=OFF AFTER fmtlib)
with_cmake(highway HWY_ENABLE_TESTS=OFF HWY_ENABLE_EXAMPLES=OFF HWY_ENABLE_CONTRIB=OFF)
with_cmake(pugixml)
with_cmake(simdjson SIMDJSON_DEVELOPER_MODE=OFF)
with_cmake(thrift BUILD_COMPILER=OFF BUILD_TUTORIALS=OFF WITH_OPENSSL=OFF WITH_LIBEVENT=OFF
  WITH_ZLIB=OFF WITH_QT5=OFF WITH_AS3=OFF WITH_C_GLIB=OFF WITH_JAVA=OFF WITH_JAVASCRIPT=OFF
  WITH_NODEJS=OFF WITH_PYTHON=OFF Boost_NO_BOOST_CMAKE=ON)
with_cmake(utf8proc)
with_cmake(yaml-cpp YAML_CPP_BUILD_TESTS=OFF YAML_CPP_BUILD_TOOLS=OFF)

# Sound and video
# The FFT and the decoders fill their tables with these functions, which the oldest glibc rounds
# differently. newlib has the code of later ones. It is linked, hidden, into each file that uses it.
set(sines sinf.c cosf.c sincosf.c sincosf_data.c math_errf.c)
list(TRANSFORM sines PREPEND <SOURCE_DIR>/newlib/libm/common/)
library(newlib CONFIGURE_COMMAND true
  BUILD_COMMAND ${CMAKE_C_COMPILER} -O2 -fPIC -fvisibility=hidden -D__OBSOLETE_MATH=0
    -idirafter <SOURCE_DIR>/newlib/libc/include -r ${sines} -o sines.o
  INSTALL_COMMAND cp sines.o ${prefix}/lib)
with_cmake(libogg INSTALL_DOCS=OFF)
with_configure(libvorbis --disable-docs --disable-oggtest AFTER libogg)
with_configure(opus --enable-custom-modes --disable-doc --disable-extra-programs)
with_cmake(flac BUILD_CXXLIBS=OFF BUILD_PROGRAMS=OFF BUILD_EXAMPLES=OFF BUILD_DOCS=OFF
  INSTALL_MANPAGES=OFF AFTER libogg)
with_cmake(libsndfile BUILD_PROGRAMS=OFF BUILD_EXAMPLES=OFF ENABLE_MPEG=OFF
  AFTER libvorbis opus flac)
# Other builds of soxr have no symbol versions, and would satisfy any. So ours gets other names.
set(renamed soxr_oneshot soxr_quality_spec soxr_runtime_spec soxr_version)
list(TRANSFORM renamed REPLACE .+ -D\\0=\\0_headrace)
list(JOIN renamed " " renamed)
with_cmake(libsoxr WITH_OPENMP=OFF WITH_LSR_BINDINGS=OFF BUILD_TESTS=OFF
  "CMAKE_C_FLAGS_RELEASE=-DNDEBUG ${renamed}")
ExternalProject_Add_Step(libsoxr rename DEPENDEES install
  COMMAND sed -i "s/^Cflags:/& ${renamed}/" ${prefix}/lib/pkgconfig/soxr.pc)
library(dav1d
  CONFIGURE_COMMAND ${environment} meson setup <SOURCE_DIR> --prefix=${prefix} --libdir=lib
    --buildtype=release --default-library=static -Denable_tools=false -Denable_tests=false
  BUILD_COMMAND ninja -j${cores} INSTALL_COMMAND ninja install)
# The decoders are those of formats/video/ffmpeg.cc. All demuxers stay: without its own, a file of
# a kind that is refused could pass for a stream of MP3.
set(decoders libdav1d h264 hevc mjpeg mpeg1video mpeg2video mpeg4 vp8 vp9 mp2float mp3float aac
  aac_latm ac3 alac eac3 flac opus vorbis pcm_*)
list(JOIN decoders , decoders)
library(ffmpeg DEPENDS dav1d zlib bzip2
  CONFIGURE_COMMAND ${environment} ${by_name} LDFLAGS=-L${prefix}/lib CPPFLAGS=-I${prefix}/include
    <SOURCE_DIR>/configure --prefix=/usr --cc=${triplet}-gcc
    --enable-pic --disable-debug --disable-autodetect --disable-programs --disable-doc
    --disable-network --disable-avdevice --disable-avfilter --disable-swscale --disable-everything
    --enable-zlib --enable-bzlib --enable-libdav1d --enable-demuxers --enable-parsers
    --enable-decoder=${decoders}
  BUILD_COMMAND ${by_name} ${make} INSTALL_COMMAND ${by_name} make install DESTDIR=${prefix}/..)

# A link named like each part leads the linker to the shared library, which it prefers.
set(media ${prefix}/lib/libheadrace-media.so)
add_custom_command(OUTPUT ${media} DEPENDS ffmpeg libsndfile libsoxr newlib media.map
  WORKING_DIRECTORY ${prefix}/lib
  COMMAND ${CMAKE_C_COMPILER} -shared -s -o ${media} -L. -Wl,-soname,libheadrace-media.so
    -Wl,--version-script=${PROJECT_SOURCE_DIR}/media.map,-Bsymbolic,--gc-sections,--no-undefined
    -Wl,--whole-archive libavformat.a libavcodec.a libavutil.a libsndfile.a libsoxr.a
    -Wl,--no-whole-archive -lswresample -ldav1d -lFLAC -lvorbisenc -lvorbis -lopus -logg -lz -lbz2
    sines.o -lm -ldl -pthread
  COMMAND ln -sf libheadrace-media.so libsndfile.so
  COMMAND ln -sf libheadrace-media.so libsoxr.so)
add_custom_command(OUTPUT ${prefix}/lib/thread_exit.o DEPENDS thread_exit.c
  COMMAND ${CMAKE_C_COMPILER} -O2 -fPIC -c ${PROJECT_SOURCE_DIR}/thread_exit.c
    -o ${prefix}/lib/thread_exit.o)
add_custom_target(all_parts ALL DEPENDS ${media} ${prefix}/lib/thread_exit.o)

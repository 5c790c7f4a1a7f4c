file(GLOB command_sources CONFIGURE_DEPENDS cli/*.cc)
add_executable(headrace ${command_sources})
target_link_libraries(headrace PRIVATE
  headrace::headrace CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json PkgConfig::httplib)

add_library(headrace_synthetic STATIC demo/synthetic_image.cc)
target_link_libraries(headrace_synthetic PUBLIC headrace::headrace PRIVATE fmt::fmt)

add_executable(headrace-make-images demo/make_images.cc)
target_link_libraries(headrace-make-images PRIVATE headrace_synthetic fmt::fmt)

add_executable(headrace-decode-floor bench/decode_floor.cc)
target_link_libraries(headrace-decode-floor PRIVATE headrace::headrace fmt::fmt)

add_executable(headrace-huge-store bench/huge_store.cc)
target_link_libraries(headrace-huge-store PRIVATE headrace::headrace fmt::fmt PkgConfig::httplib)

add_executable(headrace-gpu-bench gpu/gpu_bench.cc)
target_link_libraries(headrace-gpu-bench PRIVATE headrace::headrace fmt::fmt)

add_executable(headrace
  cli/check.cc cli/explain.cc cli/interrupt.cc cli/jobs.cc cli/main.cc cli/node.cc cli/ops.cc
  cli/pipeline_request.cc cli/preview.cc cli/progress_bar.cc cli/run.cc cli/run_summary.cc
  cli/sample_writer.cc)
target_compile_definitions(headrace PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
target_link_libraries(headrace PRIVATE
  headrace::headrace CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json PkgConfig::httplib)

headrace_library(synthetic SOURCES demo/synthetic_image.cc PUBLIC headrace::core)

add_executable(headrace-make-images demo/make_images.cc)
target_link_libraries(headrace-make-images PRIVATE headrace::operators headrace::synthetic fmt::fmt)

add_executable(headrace-decode-floor bench/decode_floor.cc)
target_link_libraries(headrace-decode-floor PRIVATE headrace::operators fmt::fmt)

add_executable(headrace-gpu-bench gpu/gpu_bench.cc)
target_link_libraries(headrace-gpu-bench PRIVATE headrace::gpu fmt::fmt)

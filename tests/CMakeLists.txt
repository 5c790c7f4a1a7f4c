find_package(GTest CONFIG REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
include(GoogleTest)

# Optimizing test code would only lengthen the build.
add_library(headrace_test_support STATIC
  gpu/host_kernels.cc gpu/simulated_gpu.cc random_graphs.cc support.cc)
target_compile_definitions(headrace_test_support PRIVATE HEADRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(headrace_test_support PUBLIC -O0)
target_link_libraries(headrace_test_support PUBLIC
  headrace::headrace headrace_synthetic fmt::fmt GTest::gmock_main)

add_executable(headrace-tests
  core/core_test.cc
  graph/builder_test.cc graph/conditional_test.cc graph/formula_test.cc graph/pipeline_file_test.cc
  graph/placement_test.cc graph/sampler_test.cc graph/stored_formats_test.cc
  operators/decoder_test.cc operators/file_reader_test.cc operators/fusion_test.cc
  operators/operators_test.cc operators/write_pixels_test.cc
  net/fast_gcm_test.cc net/ledger_simulation_test.cc net/ledger_test.cc net/wire_test.cc
  actors/debug_test.cc actors/error_policy_test.cc actors/partition_test.cc actors/pipeline_test.cc
  actors/run_graph_test.cc)

target_link_libraries(headrace-tests PRIVATE OpenSSL::Crypto)

add_executable(headrace-poison-node poison_node.cc)
target_link_libraries(headrace-poison-node PRIVATE headrace::headrace fmt::fmt)

# Apart, and free of source paths, since the GPU bundle carries it to other machines.
add_executable(headrace-gpu-tests gpu/device_test.cc gpu/runtime_test.cc)
set_source_files_properties(gpu/host_kernels.cc PROPERTIES COMPILE_OPTIONS -O1)

foreach(program headrace-tests headrace-gpu-tests)
  target_link_libraries(${program} PRIVATE headrace_test_support)
  gtest_discover_tests(${program} DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES TIMEOUT 300)
endforeach()

# One CTest entry per test function, so that a skip shows as a skip.
file(GLOB cli_tests CONFIGURE_DEPENDS cli/*_test.py)
if(HEADRACE_PYTHON)
  file(GLOB python_tests CONFIGURE_DEPENDS python/*_test.py)
  list(APPEND cli_tests ${python_tests})
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cli_tests})
foreach(file IN LISTS cli_tests)
  get_filename_component(suite ${file} NAME_WE)
  file(STRINGS ${file} definitions REGEX "^def test_")
  foreach(definition IN LISTS definitions)
    string(REGEX MATCH "test_[a-z0-9_]+" name "${definition}")
    add_test(NAME ${suite}.${name}
      COMMAND Python3::Interpreter -B -m pytest -q -ra -p no:cacheprovider ${file}::${name})
    set_tests_properties(${suite}.${name} PROPERTIES
      ENVIRONMENT "HEADRACE_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=${PROJECT_BINARY_DIR}/python"
      SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in"
      TIMEOUT 300)
  endforeach()
endforeach()

find_package(GTest CONFIG REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
include(GoogleTest)

add_executable(headrace-tests
  support.cc
  core/core_test.cc
  graph/builder_test.cc graph/pipeline_file_test.cc graph/sampler_test.cc
  graph/stored_formats_test.cc
  operators/decoder_test.cc operators/file_reader_test.cc operators/fusion_test.cc
  operators/operators_test.cc
  actors/error_policy_test.cc actors/pipeline_test.cc)
target_compile_definitions(headrace-tests PRIVATE HEADRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Optimizing test code would only lengthen the build.
target_compile_options(headrace-tests PRIVATE -O0)
target_link_libraries(headrace-tests PRIVATE
  headrace::headrace headrace::synthetic fmt::fmt GTest::gmock_main)
gtest_discover_tests(headrace-tests DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300)

# One CTest entry per test function, so that a skip shows as a skip.
file(GLOB cli_tests CONFIGURE_DEPENDS cli/*_test.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cli_tests})
foreach(file IN LISTS cli_tests)
  get_filename_component(suite ${file} NAME_WE)
  file(STRINGS ${file} definitions REGEX "^def test_")
  foreach(definition IN LISTS definitions)
    string(REGEX MATCH "test_[a-z0-9_]+" name "${definition}")
    add_test(NAME ${suite}.${name}
      COMMAND Python3::Interpreter -B -m pytest -q -ra -p no:cacheprovider ${file}::${name})
    set_tests_properties(${suite}.${name} PROPERTIES
      ENVIRONMENT HEADRACE_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
      SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in"
      TIMEOUT 900)
  endforeach()
endforeach()

find_package(GTest CONFIG REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
include(GoogleTest)

# Optimizing test code would only lengthen the build.
add_library(headrace_test_support STATIC
  gpu/host_kernels.cc gpu/kernel_decoder.cc gpu/simulated_gpu.cc support/random_graphs.cc
  support/random_jpeg.cc support/support.cc support/web_server.cc)
target_compile_definitions(headrace_test_support PRIVATE HEADRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(headrace_test_support PUBLIC -O0)
target_link_libraries(headrace_test_support PUBLIC
  headrace::headrace headrace_synthetic fmt::fmt GTest::gmock_main
  PRIVATE JPEG::JPEG PkgConfig::httplib)

# The folders here mirror those of the library.
list(TRANSFORM folders APPEND /*.cc OUTPUT_VARIABLE patterns)
list(REMOVE_ITEM patterns gpu/*.cc)
if(HEADRACE_SANITIZE_THREADS)
  set(patterns core/*.cc storage/*.cc engine/*.cc actors/*.cc)
endif()
file(GLOB test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${patterns})
add_executable(headrace-tests ${test_sources})
headrace_join_sources(headrace-tests)

add_executable(headrace-poison-node support/poison_node.cc)
target_link_libraries(headrace-poison-node PRIVATE headrace::headrace fmt::fmt)

# Apart, and free of source paths, since the GPU bundle carries it to other machines.
add_executable(headrace-gpu-tests gpu/device_decoding_test.cc gpu/device_test.cc gpu/jpeg_test.cc
  gpu/runtime_test.cc)
set_source_files_properties(gpu/host_kernels.cc PROPERTIES COMPILE_OPTIONS -O1)

# With sanitizers, the tests on real photos would take minutes.
set(photos ${PROJECT_SOURCE_DIR}/../shared/data)
if(NOT EXISTS ${photos} OR HEADRACE_SANITIZE OR HEADRACE_SANITIZE_THREADS)
  set(photos "")
endif()

foreach(program headrace-tests headrace-gpu-tests)
  target_link_libraries(${program} PRIVATE headrace_test_support)
  gtest_discover_tests(${program} DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    PROPERTIES TIMEOUT 300 ENVIRONMENT HEADRACE_PHOTOS=${photos})
endforeach()

function(add_pytest name target)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B -m pytest -q -ra -p no:cacheprovider ${target})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "HEADRACE_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=${PROJECT_BINARY_DIR}/python"
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in"
    TIMEOUT 300)
endfunction()

# One CTest entry per test function, so that a skip shows as a skip.
file(GLOB cli_tests CONFIGURE_DEPENDS cli/*_test.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cli_tests})
foreach(file IN LISTS cli_tests)
  get_filename_component(suite ${file} NAME_WE)
  file(STRINGS ${file} definitions REGEX "^def test_")
  foreach(definition IN LISTS definitions)
    string(REGEX MATCH "test_[a-z0-9_]+" name "${definition}")
    add_pytest(${suite}.${name} ${file}::${name})
  endforeach()
endforeach()

# The package's tests never skip, and most take less time than to import PyTorch. So each file is
# one entry.
if(HEADRACE_PYTHON)
  file(GLOB python_tests CONFIGURE_DEPENDS python/*_test.py dali/*_test.py)
  foreach(file IN LISTS python_tests)
    get_filename_component(suite ${file} NAME_WE)
    add_pytest(python.${suite} ${file})
  endforeach()
endif()

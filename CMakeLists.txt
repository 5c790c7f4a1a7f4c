cmake_minimum_required(VERSION 3.25)
project(headrace VERSION 0.1.0 LANGUAGES C CXX)

option(HEADRACE_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(HEADRACE_CUDA "Build for NVIDIA GPUs if the CUDA toolkit is found" ON)
option(HEADRACE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)
include(cmake/cuda.cmake)

# Each folder uses only those before it.
add_subdirectory(core)
add_subdirectory(graph)
add_subdirectory(operators)
add_subdirectory(gpu)
add_subdirectory(actors)
add_subdirectory(tools)
if(HEADRACE_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()

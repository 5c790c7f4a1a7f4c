# On its own, this folder builds against an installed Headrace: cmake -S . -B build
cmake_minimum_required(VERSION 3.25)
project(headrace_examples LANGUAGES CXX)
if(PROJECT_IS_TOP_LEVEL)
  find_package(headrace REQUIRED)
endif()

add_executable(example-embed embed.cc)
target_link_libraries(example-embed PRIVATE headrace::headrace)

add_library(example-plugin MODULE plugin.cc)
target_link_libraries(example-plugin PRIVATE headrace::headrace)

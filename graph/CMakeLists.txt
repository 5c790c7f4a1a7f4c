headrace_schema(format_sources formats.capnp)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
headrace_library(graph
  SOURCES ${sources} ${format_sources}
  PUBLIC headrace::core
  PRIVATE CapnProto::capnp yaml-cpp)
target_include_directories(headrace_graph SYSTEM PRIVATE ${PROJECT_BINARY_DIR})

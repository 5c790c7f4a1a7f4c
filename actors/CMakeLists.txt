file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
headrace_library(actors
  SOURCES ${sources}
  PUBLIC headrace::gpu headrace::net
  PRIVATE caf::core)

# One shared library, so that the command line, Python and plugins all use the same code.
add_library(headrace_library SHARED)
add_library(headrace::headrace ALIAS headrace_library)
list(TRANSFORM folders PREPEND headrace:: OUTPUT_VARIABLE objects)
target_link_libraries(headrace_library PUBLIC Threads::Threads PRIVATE ${objects})
target_compile_features(headrace_library PUBLIC cxx_std_20)
target_include_directories(headrace_library PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_link_options(headrace_library PRIVATE
  LINKER:--version-script=${exports} LINKER:-Bsymbolic-functions)
set_target_properties(headrace_library PROPERTIES
  LINK_DEPENDS ${exports}
  OUTPUT_NAME headrace
  EXPORT_NAME headrace
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

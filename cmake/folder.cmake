# headrace_folder(NAME [USES folders] [LIBRARIES libraries] [EXCLUDE regex])
#
# Makes the target headrace::NAME of all sources and Cap'n Proto schemas under the calling folder.
#
# The source tree's root is not on its include path. It sees build/reach/NAME instead, which holds
# one link, to its own folder, and likewise for each folder that it USES, directly or not. So
# "core/tensor.h" is found everywhere, and an include of a later folder fails to compile.
function(headrace_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCLUDE" "USES;LIBRARIES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
  if(arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${arg_EXCLUDE})
  endif()
  set(target headrace_${name})
  add_library(${target} OBJECT ${sources})
  add_library(headrace::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES OPTIMIZE_DEPENDENCIES ON) # Needs no other's objects.
  target_compile_features(${target} PUBLIC cxx_std_20)

  set(reach ${PROJECT_BINARY_DIR}/reach/${name})
  file(MAKE_DIRECTORY ${reach})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${reach}/${name} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${reach})
  list(TRANSFORM arg_USES PREPEND headrace::)
  target_link_libraries(${target} PUBLIC ${arg_USES} PRIVATE fmt::fmt ${arg_LIBRARIES})

  file(GLOB_RECURSE schemas CONFIGURE_DEPENDS *.capnp)
  if(schemas)
    # Only this folder sees the generated headers.
    set(CAPNPC_SRC_PREFIX ${PROJECT_SOURCE_DIR})
    set(CAPNPC_OUTPUT_DIR ${CMAKE_CURRENT_BINARY_DIR}/generated)
    file(MAKE_DIRECTORY ${CAPNPC_OUTPUT_DIR})
    capnp_generate_cpp(generated headers ${schemas})
    # Clang refuses Cap'n Proto 0.9's headers as C++20.
    set_source_files_properties(${generated} PROPERTIES
      COMPILE_OPTIONS -std=c++17 SKIP_UNITY_BUILD_INCLUSION ON)
    target_sources(${target} PRIVATE ${generated})
    target_include_directories(${target} SYSTEM PRIVATE ${CAPNPC_OUTPUT_DIR})
    target_link_libraries(${target} PRIVATE CapnProto::capnp)
  endif()
  headrace_join_sources(${target})
endfunction()

# With CMAKE_UNITY_BUILD, the sources of each subfolder are compiled as one. That saves much
# time, since most of it goes into the headers that they share. So a name in an unnamed
# namespace must be unique in its subfolder.
function(headrace_join_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC takes the joined sources for headers.
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>)
  endif()
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    get_filename_component(subfolder ${source} DIRECTORY)
    string(MAKE_C_IDENTIFIER "in/${subfolder}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

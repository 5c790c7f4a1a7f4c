find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# The package is put together in the build folder, where the tests import it.
set(package ${CMAKE_CURRENT_BINARY_DIR}/headrace)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/headrace
  headrace/*.py headrace/py.typed)
file(GLOB_RECURSE old_links ${package}/*.py)
file(REMOVE ${old_links} ${package}/py.typed)
foreach(source IN LISTS sources)
  get_filename_component(folder ${package}/${source} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/headrace/${source} ${package}/${source} SYMBOLIC)
endforeach()

nanobind_add_module(_core NB_SUPPRESS_WARNINGS
  bind_batches.cc bind_callbacks.cc bind_fed_runs.cc bind_graphs.cc bind_runs.cc
  bind_workers.cc gil.cc module.cc)
target_link_libraries(_core PRIVATE headrace::headrace)
# Other extensions in the process may hold the same libraries in other versions.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

nanobind_add_stub(headrace-core-stub
  MODULE _core OUTPUT ${package}/_core.pyi PYTHON_PATH ${package} DEPENDS _core)
add_custom_command(OUTPUT ${package}/fn.pyi ${package}/ops.pyi
  COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/make_stubs.py ${package}
  DEPENDS _core make_stubs.py)
add_custom_target(headrace-python ALL DEPENDS ${package}/fn.pyi headrace-core-stub)

if(SKBUILD)
  # Side by side, where each finds the library. A wheel holds no links, so it gets the one name
  # that programs and plugins ask for.
  set_target_properties(_core headrace PROPERTIES INSTALL_RPATH $ORIGIN)
  if(HEADRACE_HAS_CUDA)
    get_filename_component(nvjpeg_folder ${NVJPEG_LIBRARY} DIRECTORY)
    set_target_properties(headrace_library PROPERTIES INSTALL_RPATH ${nvjpeg_folder})
  endif()
  install(TARGETS _core headrace headrace_library
    RUNTIME DESTINATION headrace LIBRARY DESTINATION headrace NAMELINK_SKIP)
  install(FILES ${package}/_core.pyi ${package}/fn.pyi ${package}/ops.pyi DESTINATION headrace)
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  ${SKBUILD_SABI_COMPONENT})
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

file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/headrace ${package}/headrace SYMBOLIC)

# In a domain of its own, it shares no state with the nanobind of JAX or any other extension.
nanobind_add_module(_core NB_SUPPRESS_WARNINGS STABLE_ABI NB_DOMAIN headrace
  bind_batches.cc bind_callbacks.cc bind_fed_runs.cc bind_graphs.cc bind_runs.cc
  bind_workers.cc gil.cc module.cc)
target_link_libraries(_core PRIVATE headrace::headrace)
# Other extensions in the process may hold the same libraries in other versions.
target_link_options(_core PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

nanobind_add_stub(headrace-core-stub
  MODULE _core OUTPUT ${package}/_core.pyi PYTHON_PATH ${package} DEPENDS _core)
add_custom_command(OUTPUT ${package}/fn.pyi ${package}/ops.pyi
  COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/make_stubs.py ${package}
  DEPENDS _core make_stubs.py)
add_custom_target(headrace-python ALL DEPENDS ${package}/fn.pyi headrace-core-stub headrace)

if(SKBUILD)
  # Side by side, where each finds the library. A wheel holds no links, so it gets the one name
  # that programs and plugins ask for.
  set_target_properties(_core headrace PROPERTIES INSTALL_RPATH $ORIGIN)
  set(library_paths $ORIGIN)
  if(HEADRACE_HAS_CUDA)
    get_filename_component(nvjpeg_folder ${NVJPEG_LIBRARY} DIRECTORY)
    list(APPEND library_paths ${nvjpeg_folder})
  endif()
  set_target_properties(headrace_library PROPERTIES INSTALL_RPATH "${library_paths}")
  install(TARGETS _core headrace headrace_library
    RUNTIME DESTINATION headrace LIBRARY DESTINATION headrace NAMELINK_SKIP)
  install(FILES ${package}/_core.pyi ${package}/fn.pyi ${package}/ops.pyi ${HEADRACE_WHEEL_FILES}
    DESTINATION headrace)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/examples ${PROJECT_SOURCE_DIR}/tools/deploy
    DESTINATION ${SKBUILD_DATA_DIR}/share/headrace PATTERN __pycache__ EXCLUDE)
endif()

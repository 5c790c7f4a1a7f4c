# What `cmake --install` and the Debian package hold.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(header_folder ${CMAKE_INSTALL_INCLUDEDIR}/headrace)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/headrace)

# The public headers are these two, and all that they include.
set(pending actors/headrace.h operators/plugin.h)
set(public_headers)
while(pending)
  list(POP_FRONT pending header)
  if(NOT header IN_LIST public_headers)
    list(APPEND public_headers ${header})
    get_filename_component(folder ${header} DIRECTORY)
    install(FILES ${header} DESTINATION ${header_folder}/${folder})
    file(STRINGS ${header} includes REGEX "^#include \"")
    list(TRANSFORM includes REPLACE "#include \"(.*)\".*" "\\1")
    list(APPEND pending ${includes})
  endif()
endwhile()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${public_headers})

file(RELATIVE_PATH to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(headrace PROPERTIES INSTALL_RPATH $ORIGIN/${to_library})
install(TARGETS headrace)
install(TARGETS headrace_library EXPORT headrace INCLUDES DESTINATION ${header_folder})
if(HEADRACE_HAS_CUDA)
  # A machine that has only a driver, or no GPU, lacks nvJPEG.
  file(REAL_PATH ${NVJPEG_LIBRARY} nvjpeg_file)
  install(FILES ${nvjpeg_file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/headrace
    RENAME libnvjpeg.so.${CUDAToolkit_VERSION_MAJOR})
  set_target_properties(headrace_library PROPERTIES INSTALL_RPATH $ORIGIN/headrace)
endif()

install(EXPORT headrace NAMESPACE headrace:: FILE headrace-targets.cmake
  DESTINATION ${package_folder})
write_basic_package_version_file(headrace-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/headrace-config.cmake ${PROJECT_BINARY_DIR}/headrace-config-version.cmake
  DESTINATION ${package_folder})
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DATADIR}/headrace)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES CHANGELOG.md README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Headrace project")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY
    "Fast, exact loading and preprocessing of machine-learning data")
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The headrace command, the C++ library and its headers.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()

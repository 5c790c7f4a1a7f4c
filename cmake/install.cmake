# What `cmake --install` and the Debian package hold.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(header_folder ${CMAKE_INSTALL_INCLUDEDIR}/headrace)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/headrace)

function(headrace_install_headers folder)
  list(TRANSFORM ARGN PREPEND ${folder}/)
  install(FILES ${ARGN} DESTINATION ${header_folder}/${folder})
endfunction()

# Programs include actors/headrace.h, and plugins operators/plugin.h. A test checks that this list
# is exactly what those two need, so no header becomes public by accident.
headrace_install_headers(core batch.h buffer_pool.h counters.h dtype.h error.h file.h hash.h
  limits.h memory.h profile.h random.h shape.h tensor.h trace.h version.h)
headrace_install_headers(storage cache_options.h file_access.h)
headrace_install_headers(graph argument.h arithmetic.h bound_node.h builder.h checkpoint.h edge.h
  epoch_order.h graph.h pipeline_file.h plan.h sampler.h schema.h serialize.h value.h)
headrace_install_headers(operators gpu_recorder.h operator.h plugin.h registry.h resources.h
  sample_context.h schema_parts.h source.h step.h step_context.h)
headrace_install_headers(gpu consumer_stream.h route_counts.h)
headrace_install_headers(net address.h cluster_key.h messages.h node_client.h)
headrace_install_headers(engine debug_graph.h run_options.h step_result.h)
headrace_install_headers(actors cluster_node.h digest.h headrace.h pipeline.h)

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
install(DIRECTORY examples tools/deploy DESTINATION ${CMAKE_INSTALL_DATADIR}/headrace)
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
  # The scan above finds neither, since they are opened at run time.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libavformat${avformat_release}, ca-certificates")
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()

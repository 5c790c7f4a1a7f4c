# Other builds only compile the fuzzers, so that they cannot rot.
add_executable(make-fuzz-seeds make_seeds.cc)
target_link_libraries(make-fuzz-seeds PRIVATE headrace::headrace headrace_synthetic)
# With the optimizer on, GCC 12 warns wrongly about the variants in it.
target_compile_options(make-fuzz-seeds PRIVATE -O0)
add_custom_target(fuzzers DEPENDS make-fuzz-seeds)

foreach(name frame graph dataset jpeg)
  if(HEADRACE_FUZZ)
    add_executable(fuzz-${name} ${name}_fuzzer.cc)
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz-${name} OBJECT ${name}_fuzzer.cc)
  endif()
  target_link_libraries(fuzz-${name} PRIVATE headrace::headrace)
  add_dependencies(fuzzers fuzz-${name})
endforeach()

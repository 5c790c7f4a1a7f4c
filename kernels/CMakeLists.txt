headrace_folder(kernels USES core LIBRARIES PkgConfig::highway PkgConfig::soxr)

# Nothing reads errno or the floating-point flags, and keeping them would stop the vectorizer.
set_source_files_properties(expression/evaluate.cc sweeps/sweep.cc video/colours.cc
  PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math")
# Highway makes these files include themselves once for each instruction set, which a unity build breaks.
set_source_files_properties(image/simd_kernels.cc jpeg/simd_samples.cc video/colours.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

headrace_folder(gpu USES operators EXCLUDE cuda)

if(NOT HEADRACE_HAS_CUDA)
  target_sources(headrace_gpu PRIVATE no_cuda.cc)
  return()
endif()

target_sources(headrace_gpu PRIVATE
  cuda/cards.cc cuda/cuda_accelerator.cc cuda/cuda_call.cc cuda/expression_kernel.cu
  cuda/jpeg_kernels.cu cuda/kernels.cu cuda/nvjpeg_lane.cc cuda/sweep_kernel.cu)
# The first architecture is the oldest. For a word such as `native` it is 0.
string(REGEX MATCH "^[0-9]*" least "0${CMAKE_CUDA_ARCHITECTURES}")
math(EXPR least ${least})
target_compile_definitions(headrace_gpu PRIVATE HEADRACE_LEAST_CAPABILITY=${least})
# The runtime is linked statically, so that a program also starts on a machine without a driver.
target_link_libraries(headrace_gpu PRIVATE CUDA::cudart_static headrace::nvjpeg ${CMAKE_DL_LIBS})
# --fmad=false keeps the floats equal to the CPU's.
target_compile_options(headrace_gpu PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr --fmad=false>)
# These kernels must fit in registers. The expression kernel is exempt: it picks its machine's
# registers by a run-time index, so they have to live in local memory.
set_source_files_properties(cuda/jpeg_kernels.cu cuda/kernels.cu cuda/sweep_kernel.cu PROPERTIES
  COMPILE_OPTIONS -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)

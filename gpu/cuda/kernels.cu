#include "gpu/kernels/kernels.h"

namespace headrace::gpu {
namespace {

template <Kernel Which>
__global__ void __launch_bounds__(kBlockThreads) run_grid(Launch launch) {
  run_thread<Which>(launch, blockIdx.x, static_cast<int>(threadIdx.x));
}

}  // namespace

const void* expression_kernel();
const void* sweep_kernel();
const void* jpeg_kernel(Kernel kernel);

cudaError_t launch_kernel(const Launch& launch, cudaStream_t stream) {
  const void* function = launch.kernel == Kernel::sweep ? sweep_kernel() : expression_kernel();
  if (launch.kernel >= Kernel::jpeg_tables) function = jpeg_kernel(launch.kernel);
  if (launch.kernel < Kernel::evaluate) {
    visit_kernel(launch.kernel, [&](auto which) {
      function = reinterpret_cast<const void*>(run_grid<decltype(which)::value>);
    });
  }
  Launch argument = launch;
  void* arguments = &argument;
  return cudaLaunchKernel(function, dim3(static_cast<unsigned>(launch.block_count)),
                          dim3(kBlockThreads), &arguments, 0, stream);
}

cudaError_t load_kernels() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, run_grid<Kernel::resample_to_float32>);
}

}  // namespace headrace::gpu

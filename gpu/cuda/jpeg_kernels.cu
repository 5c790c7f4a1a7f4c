#include "gpu/kernels/jpeg_kernels.h"

namespace headrace::gpu {
namespace {

template <Kernel Which>
__global__ void __launch_bounds__(kBlockThreads) jpeg_grid(Launch launch) {
  kernels::run_jpeg_thread<Which>(launch, blockIdx.x, static_cast<int>(threadIdx.x));
}

}  // namespace

const void* jpeg_kernel(Kernel kernel) {
  const void* function = nullptr;
  kernels::visit_jpeg_kernel(kernel, [&](auto which) {
    function = reinterpret_cast<const void*>(jpeg_grid<decltype(which)::value>);
  });
  return function;
}

}  // namespace headrace::gpu

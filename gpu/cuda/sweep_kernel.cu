#include "gpu/kernels/sweep_kernel.h"

namespace headrace::gpu {
namespace {

__global__ void __launch_bounds__(kBlockThreads) sweep_grid(Launch launch) {
  kernels::sweep(launch, blockIdx.x, static_cast<int>(threadIdx.x));
}

}  // namespace

const void* sweep_kernel() { return reinterpret_cast<const void*>(sweep_grid); }

}  // namespace headrace::gpu

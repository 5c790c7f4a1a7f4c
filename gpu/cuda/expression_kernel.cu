#include "gpu/kernels/expression_kernel.h"

namespace headrace::gpu {
namespace {

__global__ void __launch_bounds__(kBlockThreads) evaluate_grid(Launch launch) {
  kernels::evaluate(launch, blockIdx.x, static_cast<int>(threadIdx.x));
}

}  // namespace

const void* expression_kernel() { return reinterpret_cast<const void*>(evaluate_grid); }

}  // namespace headrace::gpu

#include "tests/gpu/host_kernels.h"

#include "gpu/kernels/expression_kernel.h"
#include "gpu/kernels/sweep_kernel.h"

namespace headrace::test {

void run_on_host(const gpu::Launch& launch) {
  gpu::visit_kernel(launch.kernel, [&](auto kernel) {
    // Backwards, since nothing may depend on the order.
    for (std::int64_t block = launch.block_count; block-- > 0;) {
      for (int thread = gpu::kBlockThreads; thread-- > 0;) {
        if (launch.kernel == gpu::Kernel::evaluate) {
          gpu::kernels::evaluate(launch, block, thread);
        } else if (launch.kernel == gpu::Kernel::sweep) {
          gpu::kernels::sweep(launch, block, thread);
        } else {
          gpu::run_thread<kernel.value>(launch, block, thread);
        }
      }
    }
  });
}

}  // namespace headrace::test

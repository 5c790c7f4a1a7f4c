#include "tests/gpu/host_kernels.h"

#include "gpu/kernels/expression_kernel.h"
#include "gpu/kernels/jpeg_kernels.h"
#include "gpu/kernels/sweep_kernel.h"

namespace headrace::test {

void run_on_host(const gpu::Launch& launch) {
  const auto run_grid = [&](const auto& run_thread) {
    // Backwards, since nothing may depend on the order.
    for (std::int64_t block = launch.block_count; block-- > 0;) {
      for (int thread = gpu::kBlockThreads; thread-- > 0;) run_thread(launch, block, thread);
    }
  };
  if (launch.kernel == gpu::Kernel::evaluate) return run_grid(gpu::kernels::evaluate);
  if (launch.kernel == gpu::Kernel::sweep) return run_grid(gpu::kernels::sweep);
  if (launch.kernel >= gpu::Kernel::jpeg_tables) {
    return gpu::kernels::visit_jpeg_kernel(
        launch.kernel, [&](auto kernel) { run_grid(gpu::kernels::run_jpeg_thread<kernel.value>); });
  }
  gpu::visit_kernel(launch.kernel, [&](auto kernel) { run_grid(gpu::run_thread<kernel.value>); });
}

}  // namespace headrace::test

#include "gpu/cards.h"

#include <cuda_runtime_api.h>

namespace headrace::gpu {

Cards find_cards() {
  Cards cards{.built_with = CUDART_VERSION, .least_capability = HEADRACE_LEAST_CAPABILITY};
  if (cudaDriverGetVersion(&cards.driver_allows) != cudaSuccess || cards.driver_allows == 0)
    return cards;
  int count = 0;
  cudaError_t status = cudaGetDeviceCount(&count);
  for (int index = 0; status == cudaSuccess && index < count; ++index) {
    cudaDeviceProp card{};
    status = cudaGetDeviceProperties(&card, index);
    if (status != cudaSuccess) break;
    cards.visible.push_back({.name = card.name,
                             .capability = 10 * card.major + card.minor,
                             .memory_bytes = static_cast<std::int64_t>(card.totalGlobalMem)});
  }
  if (status != cudaSuccess && status != cudaErrorNoDevice)
    cards.problem = cudaGetErrorString(status);
  return cards;
}

}  // namespace headrace::gpu

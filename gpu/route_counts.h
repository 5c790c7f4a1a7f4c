#pragma once

#include <cstdint>

namespace headrace::gpu {

// How many images each decoder has taken for the GPU, prefetched ones included.
struct RouteCounts {
  std::int64_t hardware = 0;  // This and `hybrid` are nvJPEG's.
  std::int64_t hybrid = 0;
  std::int64_t cpu = 0;
  std::int64_t kernels = 0;
};

}  // namespace headrace::gpu

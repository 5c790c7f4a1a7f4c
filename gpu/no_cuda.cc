// Takes the place of gpu/cuda in a build without the CUDA toolkit.

#include "core/error.h"
#include "gpu/accelerator.h"
#include "gpu/cards.h"

namespace headrace::gpu {

std::shared_ptr<Accelerator> open_cuda(int /*index*/) {
  throw Error("no GPU: this build was made without CUDA");
}

Cards find_cards() { return {}; }

TraceRange::TraceRange(const std::string& /*name*/) {}
TraceRange::~TraceRange() = default;

}  // namespace headrace::gpu

#pragma once

#include <memory>
#include <optional>
#include <span>

#include "formats/image/image_decoder.h"
#include "gpu/accelerator.h"

namespace headrace::test {

// Runs the JPEG kernels on one image at a time, without a pipeline.
class KernelDecoder {
 public:
  // Without an accelerator, it runs them on the calling thread.
  explicit KernelDecoder(gpu::Accelerator* accelerator = nullptr);

  // Nothing if the file is left to the CPU. Any index that the kernels find goes to the options'
  // cache.
  std::optional<ImageView> decode(std::span<const std::uint8_t> file, Region region,
                                  const DecodeOptions& options);

 private:
  BufferPool scratch_;
  BufferPool device_;
  BufferPool pinned_;
  std::unique_ptr<gpu::Stream> stream_;
};

}  // namespace headrace::test

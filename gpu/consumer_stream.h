#pragma once

#include <memory>

#include "core/batch.h"

namespace headrace::gpu {

struct Context;
class Stream;

// Hands GPU batches to one stream of the consumer. Its calls, and dropping a batch that it gave,
// make the pipeline's GPU the calling thread's current device.
class ConsumerStream {
 public:
  ConsumerStream(std::shared_ptr<Context> context, std::unique_ptr<Stream> stream);

  // `batch`, for work queued on this stream from now on. The host does not wait. When the last copy
  // of the result is dropped, its memory is kept until the stream has done all that is queued by
  // then, so the stream must outlive it. If the samples have one shape, they lie side by side.
  // A CPU batch is returned as it is.
  Batch acquire(const Batch& batch) const;

  // For another cudaStream_t of the same device.
  ConsumerStream on(void* cuda_stream) const;

  // A copy on the CPU. Waits for it.
  Batch download(const Batch& batch) const;

 private:
  struct Shared;
  class Loan;
  std::shared_ptr<Shared> shared_;
};

}  // namespace headrace::gpu

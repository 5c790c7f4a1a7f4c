#pragma once

#include <memory>

#include "core/batch.h"

namespace headrace::gpu {

struct Context;
class Stream;

// Hands GPU batches to one CUDA stream of the consumer. Neither its calls nor dropping a batch that
// it gave change the calling thread's current device.
class ConsumerStream {
 public:
  ConsumerStream(std::shared_ptr<Context> context, std::unique_ptr<Stream> stream);

  // Makes the stream wait for `batch`, and returns a batch that any work queued from now on may
  // read. The host does not wait. If the samples have one shape, they lie side by side in the
  // result. A CPU batch is returned as it is.
  //
  // When the last copy of the result is dropped, its memory is kept until the stream has done all
  // that is queued by then. So the CUDA stream must outlive the result.
  Batch acquire(const Batch& batch) const;

  // Returns a ConsumerStream for another cudaStream_t of the same device.
  ConsumerStream on(void* cuda_stream) const;

  // Copies `batch` to the CPU, and waits until the copy is done. It does not wait for the stream.
  Batch download(const Batch& batch) const;

 private:
  struct Shared;
  class Loan;
  std::shared_ptr<Shared> shared_;
};

// The same without a stream of the consumer.
Batch download(Context& context, const Batch& batch);

}  // namespace headrace::gpu

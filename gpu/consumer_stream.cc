#include "gpu/consumer_stream.h"

#include <algorithm>

#include "core/error.h"
#include "core/system/log.h"
#include "gpu/context.h"

namespace headrace::gpu {

struct ConsumerStream::Shared {
  std::shared_ptr<Context> context;
  std::unique_ptr<Stream> stream;
};

// Buffers that a consumer's stream may be using. When the consumer drops the last of them, they
// pass to the poller, which holds them until the stream has done all that is queued by then.
class ConsumerStream::Loan {
 public:
  explicit Loan(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    try {
      shared_->context->poller.watch({{shared_->stream->record()}, std::move(buffers_)});
    } catch (const Error& error) {
      log_error(std::string("cannot hand back a GPU batch: ") + error.what());
    }
  }

  void keep(const Batch& batch) {
    for (const Sample& sample : batch.samples) buffers_.push_back(sample.tensor.buffer());
  }

 private:
  std::shared_ptr<Shared> shared_;
  std::vector<Buffer> buffers_;
};

namespace {

bool has_one_shape(const Batch& batch) {
  return std::ranges::all_of(batch.samples, [&](const Sample& sample) {
    return sample.tensor.shape() == batch[0].shape();
  });
}

// Takes one buffer from `pool` for samples like those of `batch`, end to end. It copies nothing.
Batch packed_like(const Batch& batch, BufferPool& pool) {
  Batch packed{batch.spec, batch.samples};
  packed.spec.device = pool.device();
  const Buffer all = pool.take(batch.size_bytes());
  std::byte* cursor = all.get();
  for (Sample& sample : packed.samples) {
    sample.tensor =
        Tensor(batch.spec.dtype, sample.tensor.shape(), Buffer(all, cursor), pool.device());
    cursor += sample.tensor.size_bytes();
  }
  return packed;
}

void copy_samples(const Batch& from, const Batch& to, Stream& stream) {
  if (from.lies_side_by_side())
    return stream.copy(to[0].buffer().get(), from[0].buffer().get(), from.size_bytes());
  for (std::size_t index = 0; index < from.size(); ++index) {
    stream.copy(to[index].buffer().get(), from[index].buffer().get(), from[index].size_bytes());
  }
}

}  // namespace

ConsumerStream::ConsumerStream(std::shared_ptr<Context> context, std::unique_ptr<Stream> stream)
    : shared_(std::make_shared<Shared>(Shared{std::move(context), std::move(stream)})) {}

Batch ConsumerStream::acquire(const Batch& batch) const {
  if (batch.spec.device != Device::gpu || batch.size() == 0) return batch;
  Stream& stream = *shared_->stream;
  const auto loan = std::make_shared<Loan>(shared_);
  loan->keep(batch);
  for (const SharedEvent& event : batch.ready) stream.wait(event);
  Batch result = batch;
  if (!batch.lies_side_by_side() && has_one_shape(batch)) {
    result = packed_like(batch, shared_->context->device);
    loan->keep(result);
    copy_samples(batch, result, stream);
    result.ready = {stream.record()};
  }
  // Every sample must keep the loan alive. But samples that had different buffers get different
  // owners, since `Tensor::follows` would otherwise take two adjacent buffers for one.
  std::shared_ptr<std::shared_ptr<Loan>> owner;
  Tensor previous;
  for (Sample& sample : result.samples) {
    if (!sample.tensor.follows(previous)) owner = std::make_shared<std::shared_ptr<Loan>>(loan);
    previous = sample.tensor;
    sample.tensor = Tensor(previous.dtype(), previous.shape(),
                           Buffer(owner, previous.buffer().get()), Device::gpu);
  }
  return result;
}

ConsumerStream ConsumerStream::on(void* cuda_stream) const {
  return {shared_->context, shared_->context->accelerator->adopt_stream(cuda_stream)};
}

Batch ConsumerStream::download(const Batch& batch) const {
  return gpu::download(*shared_->context, batch);
}

Batch download(Context& context, const Batch& batch) {
  if (batch.spec.device != Device::gpu || batch.size() == 0) return batch;
  Stream& stream = context.download_stream();
  Batch result = packed_like(batch, context.pinned);
  for (const SharedEvent& event : batch.ready) stream.wait(event);
  copy_samples(batch, result, stream);
  stream.synchronize();
  return result;
}

}  // namespace headrace::gpu

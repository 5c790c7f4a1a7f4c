#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "gpu/context.h"
#include "gpu/launch/render_job.h"
#include "kernels/expression/program.h"
#include "kernels/sweeps/sweep.h"
#include "operators/gpu_recorder.h"

namespace headrace::gpu {

// The device's part of one step at one stage. It is used in this order: the operator records its
// work sample by sample on the host, `decode_on_engine` runs if it is needed, `enqueue` queues the
// work of the whole batch, and `report` collects what the device found. launch_batch.cc says how.
class LaunchBatch final : public GpuRecorder {
 public:
  // If `is_transfer` is set, `convert` records a copy between pinned and device memory. `scratch`
  // gives working memory on the host.
  LaunchBatch(Context& context, BufferPool& scratch, std::size_t sample_count, bool is_transfer)
      : context_(context), scratch_(scratch), is_transfer_(is_transfer), samples_(sample_count) {}

  void convert(std::size_t index, const Tensor& from, const Tensor& to) override;
  void evaluate(std::size_t index, Evaluation evaluation) override;
  void sweep(std::size_t index, const Sweep& sweep, std::span<const std::byte> table) override;
  Tensor scratch(std::size_t index, DType dtype, const Shape& shape) override;
  void render(std::size_t index, const ImageRecipe& recipe, ImageSource& source,
              const ImageView& target) override;
  std::unique_ptr<ImageDecoder> take_over(std::size_t index,
                                          std::unique_ptr<ImageDecoder> decoder) override;

  // Runs an action on behalf of a sample. If the action throws, the error becomes that sample's
  // gap.
  using Attempt = std::function<void(std::size_t index, const std::function<void()>& action)>;

  bool needs_engine() const;
  // Decodes the images that wait for the hardware engine, and blocks until they are done. Call it
  // only if `needs_engine`.
  void decode_on_engine(const Attempt& attempt);

  // Queues all the recorded work on `stream`. The caller must keep the stage's inputs and outputs
  // alive until the stream has done it, and also the buffers that this adds to `held`. Each is
  // added before the work that uses it is queued, so `held` is complete even if this throws.
  void enqueue(Stream& stream, std::vector<Buffer>& held);

  // True if the queued work may find a sample bad. Once the stream has done it, `report` says
  // which.
  bool has_findings() const { return findings_ != nullptr; }
  void report(const Attempt& attempt) const;

  // Uploads the descriptors of the renders and returns their launch, without queuing it. It is
  // public so that a benchmark can repeat the launch.
  Launch stage_renders(Stream& stream, std::vector<Buffer>& held);

  // The size of the working memory, which counts against the memory budget.
  std::int64_t scratch_bytes() const;

 private:
  struct Conversion {
    Tensor from;
    Tensor to;
  };
  struct SweepJob {
    Sweep sweep;
    std::vector<std::byte> table;  // Padded, so that the next one is aligned.
  };
  struct SampleWork {
    std::vector<SweepJob> sweeps;
    std::vector<Tensor> scratch;
    std::optional<DecodeJob> decode;
    std::optional<RenderJob> render;
    std::optional<Conversion> conversion;
    std::optional<Evaluation> evaluation;
  };

  void enqueue_transfers(Stream& stream) const;
  void enqueue_evaluations(Stream& stream, std::vector<Buffer>& held);
  // Launches sweep `number` of every sample that has one. Returns false if no sample does.
  bool enqueue_sweeps(std::size_t number, Stream& stream, std::vector<Buffer>& held);
  Launch stage_conversions(Stream& stream, std::vector<Buffer>& held);

  Context& context_;
  BufferPool& scratch_;
  bool is_transfer_;
  std::vector<SampleWork> samples_;
  // Pinned memory with an int64 for each sample, which is not zero if the sample divided by zero.
  Buffer findings_;
};

}  // namespace headrace::gpu

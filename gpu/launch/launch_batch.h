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

// The device's part of one step at one stage. Operators fill it sample by sample on the host, then
// the hardware engine decodes if needed, and then one launch does the rest.
class LaunchBatch final : public GpuRecorder {
 public:
  // With `is_transfer`, `convert` is a copy between pinned and device memory. `scratch` is on the
  // host.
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

  // Runs an action for a sample, and turns what it throws into a gap.
  using Attempt = std::function<void(std::size_t index, const std::function<void()>& action)>;

  bool needs_engine() const;
  // Waits for the hardware engine.
  void decode_on_engine(const Attempt& attempt);

  // Queues all of it. First adds to `held` what must stay until the stream has done it, beside the
  // stage's inputs and outputs.
  void enqueue(Stream& stream, std::vector<Buffer>& held);

  // True if the queued work may find a sample bad. Once the stream has done it, `report` says
  // which.
  bool has_findings() const { return findings_ != nullptr; }
  void report(const Attempt& attempt) const;

  // Uploads the descriptors. The launch can then be repeated.
  Launch stage_renders(Stream& stream, std::vector<Buffer>& held);

  // Of the working memory, for the byte budget.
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
  // Launches the sweep of that number of every sample. False if none has so many.
  bool enqueue_sweeps(std::size_t number, Stream& stream, std::vector<Buffer>& held);
  Launch stage_conversions(Stream& stream, std::vector<Buffer>& held);

  Context& context_;
  BufferPool& scratch_;
  bool is_transfer_;
  std::vector<SampleWork> samples_;
  Buffer findings_;  // Pinned: an int64 per sample, which is not zero if it divided by zero.
};

}  // namespace headrace::gpu

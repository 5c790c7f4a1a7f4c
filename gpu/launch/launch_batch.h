#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "gpu/context.h"
#include "gpu/jpeg/kernel_job.h"
#include "gpu/launch/render_job.h"
#include "kernels/expression/program.h"
#include "kernels/sweeps/sweep.h"
#include "operators/gpu_recorder.h"

namespace headrace::gpu {

// The device's part of one step at one stage. It is used in this order: the operator records its
// work sample by sample on the host, `do_blocking_work` runs if it is needed, `enqueue` queues the
// work of the whole batch, and `report` collects what the device found. If that leaves blocking
// work, the last three are repeated for just the samples that need it. launch_batch.cc says how.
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
  std::unique_ptr<ImageDecoder> take_over(std::size_t index, std::unique_ptr<ImageDecoder> decoder,
                                          GpuDecoder choice) override;

  // Runs an action on behalf of a sample. If the action throws, the error becomes that sample's
  // gap.
  using Attempt = std::function<void(std::size_t index, const std::function<void()>& action)>;

  bool has_blocking_work() const;
  // Before a launch, it decodes the images that wait for the hardware engine. After one, it stores
  // the crop indexes that the device has built, and decodes on the CPU what the device could not.
  void do_blocking_work(const Attempt& attempt);

  // Queues all the recorded work on `stream`. The caller must keep the stage's inputs and outputs
  // alive until the stream has done it, and also the buffers that this adds to `held`. Each is
  // added before the work that uses it is queued, so `held` is complete even if this throws.
  void enqueue(Stream& stream, std::vector<Buffer>& held);

  // True if the queued work may find a sample bad, or may fail to decode one. Once the stream has
  // done it, `report` looks which. Then only the work that must be done again stays recorded.
  bool has_findings() const { return findings_ != nullptr || kernel_batch_.has_value(); }
  void report(const Attempt& attempt);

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
    std::vector<std::byte> table;
  };
  struct SampleWork {
    bool awaits_decode(JpegRoute route) const {
      return !renders.empty() && decode && !decode->is_done && decode->route == route;
    }
    bool has_new_index() const {
      return decode && decode->kernels && decode->kernels->has_new_index();
    }

    std::vector<SweepJob> sweeps;
    std::vector<Tensor> scratch;
    std::optional<DecodeJob> decode;
    std::vector<RenderJob> renders;  // One for each frame of a clip.
    std::optional<Conversion> conversion;
    std::optional<Evaluation> evaluation;
  };

  void enqueue_transfers(Stream& stream) const;
  void enqueue_decodes(Stream& stream, std::vector<Buffer>& held);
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
  std::optional<KernelBatch> kernel_batch_;
};

}  // namespace headrace::gpu

#include "tests/gpu/kernel_decoder.h"

#include <cstring>

#include "gpu/jpeg/kernel_job.h"
#include "tests/gpu/host_kernels.h"

namespace headrace::test {
namespace {

class ImmediateStream final : public gpu::Stream {
 public:
  void copy(std::byte* to, const std::byte* from, std::int64_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void launch(const gpu::Launch& launch) override { run_on_host(launch); }
  SharedEvent record() override { return nullptr; }
  void wait(const SharedEvent& /*event*/) override {}
  void synchronize() override {}
  void* handle() override { return nullptr; }
};

}  // namespace

KernelDecoder::KernelDecoder(gpu::Accelerator* accelerator)
    : device_(accelerator != nullptr ? accelerator->device_memory() : host_memory()),
      pinned_(accelerator != nullptr ? accelerator->pinned_memory() : host_memory()),
      stream_(accelerator != nullptr ? accelerator->create_stream()
                                     : std::make_unique<ImmediateStream>()) {}

std::optional<ImageView> KernelDecoder::decode(std::span<const std::uint8_t> file, Region region,
                                               const DecodeOptions& options) {
  const std::unique_ptr<ImageDecoder> image = open_image(file, options);
  const std::optional<BaselineRegion> source = image->as_baseline(region);
  const auto job = source ? gpu::KernelJob::make(*source, scratch_, device_) : nullptr;
  if (!job) return std::nullopt;
  const Tensor pixels = pinned_.take(DType::uint8, {region.height, region.width, 3});
  const Buffer on_device = device_.take(pixels.size_bytes());
  std::vector<Buffer> held;
  const gpu::KernelBatch batch({{{job.get(), on_device.get()}}}, pinned_, device_, *stream_, held);
  batch.launch(*stream_);
  stream_->copy(pixels.buffer().get(), on_device.get(), pixels.size_bytes());
  stream_->synchronize();
  const bool is_right = job->read_findings(batch.findings(0));
  if (job->has_new_index()) job->keep_index();
  return is_right ? std::optional(ImageView::of(pixels)) : std::nullopt;
}

}  // namespace headrace::test

// The GPU's ceilings, each printed as `name value`: nvJPEG alone on the recipe's windows, and the
// fused kernel beside a device-to-device copy. Without PHOTOS it only names the GPU.

#include <fmt/format.h>

#include <chrono>
#include <future>

#include "core/file.h"
#include "core/system/machine.h"
#include "gpu/launch/launch_batch.h"
#include "operators/image/random_window.h"
#include "operators/readers/listing/folder_scan.h"

namespace headrace::gpu {
namespace {

constexpr std::int64_t kSide = 224;
constexpr std::size_t kDecodeBatch = 64;
constexpr std::size_t kKernelBatch = 512;  // Far more than the L2 cache holds.
constexpr int kLaunches = 100;
constexpr int kDecodeRounds = 40;

template <typename Action>
double seconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

class Bench {
 public:
  Bench(Context& context, const std::filesystem::path& root) : context_(context) {
    const FileTable table = scan_folder(root, {.files = {"*.jpg", "*.jpeg"}});
    for (std::size_t index = 0; index < std::min(table.entries.size(), kKernelBatch); ++index) {
      const InputFile file(root / table.path(table.entries[index]), limits::kSampleFileBytes);
      file.read(0, files_.emplace_back(context.pinned.take(DType::uint8, {file.size_bytes()}))
                       .mutable_bytes());
    }
  }

  // Headers are parsed and memory is taken beforehand, so only the decoding is timed.
  double decodes_per_second(int callers) {
    std::vector<std::vector<DecodeJob>> batches(callers);
    std::size_t index = 0;
    for (std::vector<DecodeJob>& batch : batches) {
      for (; batch.size() < kDecodeBatch; ++index) {
        DecodeJob& job = batch.emplace_back(DecodeJob{.on_cpu = open_image(file(index), {})});
        context_.jpeg.prepare(job, window(index), scratch_);
        if (job.route == JpegRoute::cpu) job.request.file = file(index);  // To open it again.
      }
    }
    const auto decode_all = [&](int rounds) {
      std::vector<std::future<void>> running;
      running.reserve(batches.size());
      for (auto& batch : batches)
        running.push_back(std::async(std::launch::async, [&] { decode(batch, rounds); }));
      for (auto& caller : running) caller.get();
    };
    decode_all(2);
    return static_cast<double>(index) * kDecodeRounds /
           seconds_of([&] { decode_all(kDecodeRounds); });
  }

  // Both in bytes read plus bytes written per second.
  std::pair<double, double> kernel_and_copy_bandwidth() {
    LaunchBatch batch(context_, scratch_, kKernelBatch, false);
    const Tensor output = context_.device.take(DType::float32, {kKernelBatch, 3, kSide, kSide});
    std::vector<Buffer> held;
    std::int64_t moved_bytes = output.size_bytes();
    for (std::size_t index = 0; index < kKernelBatch; ++index) {
      const Region region = window(index);
      const Tensor pixels = context_.device.take(DType::uint8, {region.height, region.width, 3});
      held.push_back(pixels.buffer());
      moved_bytes += pixels.size_bytes();
      ViewSource source(ImageView::of(pixels));
      batch.render(index, training_recipe(source.extent(), index % 2 == 0), source,
                   ImageView::of(output.slice(static_cast<std::int64_t>(index)), true));
    }
    const auto stream = context_.accelerator->create_stream();
    const Launch launch = batch.stage_renders(*stream, held);
    const Buffer spare = context_.device.take(output.size_bytes());
    const auto bandwidth = [&](std::int64_t bytes, const auto& enqueue) {
      const auto repeat = [&] {
        for (int round = 0; round < kLaunches; ++round) enqueue();
        stream->synchronize();
      };
      repeat();
      return static_cast<double>(bytes) * kLaunches / seconds_of(repeat);
    };
    return {bandwidth(moved_bytes, [&] { stream->launch(launch); }),
            bandwidth(2 * output.size_bytes(), [&] {
              stream->copy(spare.get(), output.buffer().get(), output.size_bytes());
            })};
  }

 private:
  std::span<const std::uint8_t> file(std::size_t index) const {
    return files_[index % files_.size()].values<std::uint8_t>();
  }

  Region window(std::size_t index) const {
    return choose_window(open_image(file(index), {})->extent(), {},
                         RandomStream({}, 0, static_cast<std::int64_t>(index)));
  }

  static ImageRecipe training_recipe(Extent extent, bool mirrored) {
    ImageRecipe recipe(extent);
    recipe.x.scale(0, static_cast<double>(extent.width), kSide);
    recipe.y.scale(0, static_cast<double>(extent.height), kSide);
    recipe.x.flipped = mirrored;
    recipe.filter = Filter();
    recipe.normalization = {{124, 116, 104}, {0.017F, 0.018F, 0.017F}};
    return recipe;
  }

  void decode(std::vector<DecodeJob>& batch, int rounds) {
    for (int round = 0; round < rounds; ++round) {
      std::vector<DecodeJob*> for_engine;
      for (DecodeJob& job : batch) {
        job.is_done = false;
        if (job.route == JpegRoute::hardware) for_engine.push_back(&job);
        if (job.route == JpegRoute::cpu)
          job.on_cpu = open_image(job.request.file, {});  // It reads only once.
      }
      if (!for_engine.empty()) context_.jpeg.try_together(for_engine);
      for (DecodeJob& job : batch) {
        if (!job.is_done) context_.jpeg.finish(job, scratch_);
      }
    }
  }

  Context& context_;
  BufferPool scratch_;
  std::vector<Tensor> files_;
};

void measure(Context& context, const char* photos) {
  Bench bench(context, photos);
  const auto [kernel, copy] = bench.kernel_and_copy_bandwidth();
  fmt::print("kernel_gb_per_second {:.0f}\ncopy_gb_per_second {:.0f}\n", kernel / 1e9, copy / 1e9);
  std::fflush(stdout);
  double best = 0;
  for (const int callers : {1, 2, 4, available_cores()})
    best = std::max(best, bench.decodes_per_second(callers));
  fmt::print("nvjpeg_per_second {:.0f}\n", best);
}

}  // namespace
}  // namespace headrace::gpu

int main(int argc, char** argv) try {
  using namespace headrace::gpu;
  Context context(open_cuda(0));
  fmt::print("{}\n", context.accelerator->name());
  if (argc > 1) measure(context, argv[1]);
  return 0;
} catch (const std::exception& error) {
  fmt::print("{}\n", error.what());
  return 1;
}

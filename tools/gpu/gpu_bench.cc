// The GPU's ceilings, each printed as `name value`: every decoder alone on the recipe's windows,
// and the fused kernel beside a device-to-device copy. Without PHOTOS it only describes the GPU.

#include <fmt/format.h>

#include <chrono>
#include <future>

#include "core/file.h"
#include "core/system/machine.h"
#include "formats/jpeg/index_cache.h"
#include "gpu/launch/launch_batch.h"
#include "operators/image/random_window.h"
#include "operators/readers/listing/folder_scan.h"

namespace headrace::gpu {
namespace {

constexpr std::int64_t kSide = 224;
constexpr std::size_t kNvjpegBatch = 64;
constexpr std::size_t kDecodeBatch = 256;
constexpr std::size_t kKernelBatch = 512;  // Far more than the L2 cache holds.
constexpr int kLaunchesAtOnce = 10;
constexpr std::chrono::seconds kDuration(2);

// Returns how often `action` can be done in a second, once it has warmed up.
template <typename Action>
double rate_of(const Action& action) {
  action();
  const auto start = std::chrono::steady_clock::now();
  for (int count = 1;; ++count) {
    action();
    const std::chrono::duration<double> passed = std::chrono::steady_clock::now() - start;
    if (passed >= kDuration) return count / passed.count();
  }
}

template <typename Enqueue>
double launch_rate(Stream& stream, const Enqueue& enqueue) {
  return kLaunchesAtOnce * rate_of([&] {
           for (int launch = 0; launch < kLaunchesAtOnce; ++launch) enqueue();
           stream.synchronize();
         });
}

void print(const char* name, double value) {
  fmt::print("{} {:.0f}\n", name, value);
  std::fflush(stdout);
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

  // In all of these, headers are parsed and memory is taken beforehand, so only the device's work
  // and the calls that queue it are timed. Files that a route does not take are left out.
  double kernel_decodes_per_second(bool has_indexes) {
    CropIndexCache indexes(std::make_shared<CropIndexMemory>(has_indexes ? 1 << 28 : 0));
    const DecodeOptions options{.crop_indexes = &indexes};
    std::vector<DecodeJob> jobs;
    std::vector<KernelBatch::Image> images;
    for (std::size_t index = 0; index < kDecodeBatch; ++index) {
      if (has_indexes) open_image(file(index), options)->read({0, 0, 1, 1}, scratch_);
      DecodeJob& job = jobs.emplace_back(DecodeJob{open_image(file(index), options)});
      context_.jpeg.prepare(job, window(index), scratch_);
      if (job.kernels) images.push_back({job.kernels.get(), job.pixels.buffer().get()});
    }
    if (images.empty()) return 0;
    const auto stream = context_.accelerator->create_stream();
    std::vector<Buffer> held;
    const KernelBatch batch(images, context_.pinned, context_.device, *stream, held);
    return static_cast<double>(images.size()) *
           launch_rate(*stream, [&] { batch.launch(*stream); });
  }

  double nvjpeg_decodes_per_second(JpegRoute route, int callers) {
    std::vector<std::vector<DecodeJob>> batches(callers);
    for (std::size_t index = 0; index < callers * kNvjpegBatch; ++index) {
      DecodeJob job{open_image(file(index), {}), GpuDecoder::nvjpeg};
      context_.jpeg.prepare(job, window(index), scratch_);
      if (job.route == JpegRoute::hardware) job.route = route;
      if (job.route == route) batches[index % callers].push_back(std::move(job));
    }
    std::vector<std::future<double>> rates;
    rates.reserve(batches.size());
    for (std::vector<DecodeJob>& batch : batches) {
      if (batch.empty()) continue;
      rates.push_back(std::async(std::launch::async, [&] {
        return static_cast<double>(batch.size()) * rate_of([&] { decode(batch, route); });
      }));
    }
    double sum = 0;
    for (std::future<double>& rate : rates) sum += rate.get();
    return sum;
  }

  // Bandwidths count the bytes that are read and those that are written.
  void print_fused_kernel() {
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
    const double renders = launch_rate(*stream, [&] { stream->launch(launch); });
    const double copies = launch_rate(
        *stream, [&] { stream->copy(spare.get(), output.buffer().get(), output.size_bytes()); });
    print("renders_per_second", renders * kKernelBatch);
    print("kernel_gb_per_second", renders * static_cast<double>(moved_bytes) / 1e9);
    print("copy_gb_per_second", copies * 2 * static_cast<double>(output.size_bytes()) / 1e9);
  }

 private:
  std::span<const std::uint8_t> file(std::size_t index) const {
    return files_[index % files_.size()].values<std::uint8_t>();
  }

  Region window(std::size_t index) const {
    RandomStream random({}, 0, static_cast<std::int64_t>(index));
    return choose_window(open_image(file(index), {})->extent(), {}, random);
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

  void decode(std::vector<DecodeJob>& batch, JpegRoute route) {
    std::vector<DecodeJob*> jobs;
    for (DecodeJob& job : batch) jobs.emplace_back(&job)->is_done = false;
    if (route == JpegRoute::hardware) context_.jpeg.try_together(jobs);
    for (DecodeJob& job : batch) {
      if (!job.is_done) context_.jpeg.finish(job, scratch_);
      if (job.route != route) throw Error("nvJPEG refused a file that it said it takes");
      if (job.ready) context_.download_stream().wait(job.ready);
    }
    context_.download_stream().synchronize();
  }

  Context& context_;
  BufferPool scratch_;
  std::vector<Tensor> files_;
};

void measure(Context& context, const char* photos) {
  Bench bench(context, photos);
  bench.print_fused_kernel();
  print("indexed_per_second", bench.kernel_decodes_per_second(true));
  print("cold_per_second", bench.kernel_decodes_per_second(false));
  double hardware = 0;
  for (const int callers : {1, 2, 4})
    hardware = std::max(hardware, bench.nvjpeg_decodes_per_second(JpegRoute::hardware, callers));
  print("hardware_per_second", hardware);
  print("hybrid_per_second", bench.nvjpeg_decodes_per_second(JpegRoute::hybrid, available_cores()));
}

}  // namespace
}  // namespace headrace::gpu

int main(int argc, char** argv) try {
  using namespace headrace::gpu;
  Context context(open_cuda(0));
  fmt::print("{}\n", context.accelerator->name());
  print("engine_cores", context.accelerator->create_jpeg_lane()->engine_cores());
  if (argc > 1) measure(context, argv[1]);
  return 0;
} catch (const std::exception& error) {
  fmt::print("{}\n", error.what());
  return 1;
}

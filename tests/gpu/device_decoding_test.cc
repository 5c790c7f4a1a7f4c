// Which route each file takes through a device's decoders, and how close the result is to the
// CPU's.

#include <cmath>
#include <cstring>
#include <numeric>

#include "core/system/environment.h"
#include "tests/gpu/device_fixture.h"
#include "tests/support/jpeg_support.h"
#include "tests/support/random_jpeg.h"

namespace headrace::test {
namespace {

class OnDeviceDecoding : public DeviceFixture {
 protected:
  bool has_engine() const { return device->create_jpeg_lane()->engine_cores() > 0; }

  // The mean difference per element between the recipe on the CPU and with nvJPEG, by sample.
  Numbers decode_errors(const std::vector<Tensor>& files, gpu::RouteCounts& routes,
                        OnError policy = OnError::fail) {
    RunOptions options = feeding(files);
    options.on_error = policy;
    const std::string count = std::to_string(files.size());
    Graph on_cpu = recipe({{"count", count}});
    Graph on_gpu =
        recipe({{"count", count}, {"decode", "gpu"}, {"finish", "gpu"}, {"decoder", "nvjpeg"}});
    on_cpu.batch_size = on_gpu.batch_size = std::ssize(files);
    const auto expected = run_all(on_cpu, options);
    Pipeline pipeline(on_gpu, on(device, options));
    const auto found = drain_to_host(pipeline);
    routes = pipeline.decode_routes();
    Numbers errors;
    for (std::size_t step = 0; step < expected.size(); ++step) {
      EXPECT_EQ(found.at(step).sample_ids, expected[step].sample_ids);
      for (std::size_t index = 0; index < expected[step].size(); ++index) {
        const Numbers want = numbers_of(expected[step]["image"][index]);
        const Numbers got = numbers_of(found[step]["image"].samples.at(index).tensor);
        double sum = 0;
        for (std::size_t element = 0; element < want.size(); ++element)
          sum += std::abs(want[element] - got[element]);
        errors.push_back(sum / static_cast<double>(want.size()));
      }
    }
    return errors;
  }
};

INSTANTIATE_TEST_SUITE_P(Gpu, OnDeviceDecoding, ::testing::Values("simulated", "cuda"),
                         [](const auto& info) { return info.param; });

// Some of the damage is found only on the device, and then the CPU decodes the file after all.
TEST_P(OnDeviceDecoding, DecodingEqualsTheCpuForAnyFile) {
  std::vector<Tensor> files;
  for (int seed = 0; seed < 120; ++seed) {
    RandomStream random({}, 0, seed);
    std::string file = random_jpeg(random);
    if (seed % 3 == 0) file.erase(file.size() - 2 - 1 - random.below(20), 1);
    if (seed % 10 == 1) file = encode_png(synthetic_image(seed, 40, 30));
    if (seed % 30 == 2) file.resize(file.size() / 2);
    files.push_back(bytes_of(file));
  }
  RunOptions options = on(device, feeding(files));
  options.epochs = 2;
  options.on_error = OnError::replace;
  const std::string expected = digest_of(recipe({{"count", "120"}}), options);
  Pipeline pipeline(recipe({{"count", "120"}, {"decode", "gpu"}, {"finish", "gpu"}}), options);
  Digest digest;
  for (const StepResult& step : drain_to_host(pipeline)) digest.add(step);
  EXPECT_EQ(digest.hex(), expected);
  EXPECT_GT(pipeline.decode_routes().kernels, 100);
  EXPECT_GT(pipeline.decode_routes().cpu, 60);
}

TEST_P(OnDeviceDecoding, DamageThatOnlyTheDeviceFindsGoesToTheCpu) {
  std::vector<Tensor> files = twelve_jpegs();
  const std::string whole = encode_jpeg(synthetic_image(0, 64, 64));
  files[1] = bytes_of(whole.substr(0, 900) + "\xff\xd9");
  // Its blocks are out of range.
  files[2] = bytes_of(std::string(whole).replace(whole.find("\xff\xdb") + 5, 64, 64, '\x7f'));
  Pipeline pipeline(all_on_gpu(), on(device, feeding(files)));
  Digest digest;
  for (const StepResult& step : drain_to_host(pipeline)) digest.add(step);
  EXPECT_EQ(digest.hex(), digest_of(recipe({}), feeding(files)));
  EXPECT_EQ(pipeline.decode_routes().kernels, 10);
  EXPECT_EQ(pipeline.decode_routes().cpu, 2);
}

TEST_P(OnDeviceDecoding, NvjpegTakesALargeBatchOfMixedSubsampling) {
  std::vector<Tensor> files(64);
  for (int index = 0; index < 64; ++index) {
    const JpegOptions kind{.chroma_step_x = index % 3 == 0 ? 1 : 2,
                           .chroma_step_y = index % 3 == 2 ? 2 : 1};
    files[index] = bytes_of(encode_jpeg(synthetic_image(index, 90 + index, 150 - index), kind));
  }
  gpu::RouteCounts routes;
  EXPECT_THAT(decode_errors(files, routes), Each(::testing::Le(2)));
  EXPECT_EQ(has_engine() ? routes.hardware : routes.hybrid, 64);
}

TEST_P(OnDeviceDecoding, NvjpegDecodesCloseToTheCpuByTheRouteThatTheFileAllows) {
  gpu::RouteCounts routes;
  for (const int step : {1, 2}) {
    EXPECT_THAT(decode_errors(twelve_jpegs({.chroma_step_x = step, .chroma_step_y = step}), routes),
                Each(::testing::Le(step)));
    EXPECT_EQ(has_engine() ? routes.hardware : routes.hybrid, 12);
  }
  std::vector<Tensor> files = twelve_jpegs({.progressive = true});
  files[0] = bytes_of(encode_png(synthetic_image(0, 40, 30)));
  files[1] = bytes_of(encode_jpeg(synthetic_image(0, 40, 30, 4)));
  files[2] = bytes_of(encode_jpeg(synthetic_image(0, 41, 33, 1),
                                  {.chroma_step_x = 1, .chroma_step_y = 1, .progressive = true}));
  EXPECT_THAT(decode_errors(files, routes), Each(::testing::Le(2)));
  EXPECT_EQ(routes.hybrid, 10);
  EXPECT_EQ(routes.cpu, 2);
}

// The bound is for the mean of a photo, in levels of 255.
TEST_P(OnDeviceDecoding, NvjpegDecodesRealPhotosCloseToTheCpuOnEachRoute) {
  const std::string folder = environment_text("HEADRACE_PHOTOS");
  if (folder.empty()) GTEST_SKIP() << "HEADRACE_PHOTOS names no folder";
  gpu::Context context(device);
  BufferPool scratch;
  RandomStream random({}, 0, 0);
  for (const std::string& file : jpegs_in(folder)) {
    const Tensor pinned = context.pinned.take(DType::uint8, {std::ssize(file)});
    std::memcpy(pinned.buffer().get(), file.data(), file.size());
    const auto bytes = pinned.values<std::uint8_t>();
    const std::optional<ImageView> whole = decode_region(bytes, {}, {});
    if (!whole) continue;
    const Region region = random_region(random, whole->extent);
    const auto expected = pixels_of(whole->cropped(region));
    for (const bool avoids_engine : {false, true}) {
      gpu::DecodeJob job{open_image(bytes, {}), GpuDecoder::nvjpeg};
      context.jpeg.prepare(job, region, scratch);
      if (job.route == gpu::JpegRoute::cpu) break;
      if (avoids_engine) job.route = gpu::JpegRoute::hybrid;
      context.jpeg.finish(job, scratch);
      const Tensor found = context.pinned.take(DType::uint8, job.pixels.shape());
      gpu::Stream& stream = context.download_stream();
      if (job.ready) stream.wait(job.ready);
      stream.copy(found.buffer().get(), job.pixels.buffer().get(), found.size_bytes());
      stream.synchronize();
      const ImageView view =
          ImageView::of(found).cropped(region.moved(-job.decoded.x, -job.decoded.y));
      const double sum =
          std::transform_reduce(expected.begin(), expected.end(), pixels_of(view).begin(), 0.0,
                                std::plus(), [](int a, int b) { return std::abs(a - b); });
      EXPECT_LE(sum / static_cast<double>(expected.size()), 3)
          << file.size() << " bytes, route " << static_cast<int>(job.route);
    }
  }
  EXPECT_GT(context.jpeg.counts().hybrid, 0);
  EXPECT_EQ(context.jpeg.counts().hardware > 0, has_engine());
}

TEST_P(OnDeviceDecoding, ABadFileDoesNotCostItsBatch) {
  std::vector<Tensor> files = twelve_jpegs();
  const std::string whole = encode_jpeg(synthetic_image(0, 64, 64));
  files[1] = bytes_of(whole.substr(0, 900));
  files[10] = bytes_of(whole.substr(0, 900) + "\xff\xd9");  // Passes the header check.
  gpu::RouteCounts routes;
  Numbers errors = decode_errors(files, routes, OnError::skip);
  ASSERT_THAT(errors, SizeIs(11));
  errors.erase(errors.end() - 2);  // Decoders need not agree on what is missing.
  EXPECT_THAT(errors, Each(::testing::Le(2)));
  EXPECT_GE(std::max(routes.hardware, routes.hybrid), 10);
}

}  // namespace
}  // namespace headrace::test

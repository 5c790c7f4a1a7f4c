// The GPU actors, on a device whose timing and faults the tests control.

#include <thread>

#include "tests/gpu/gpu_support.h"

namespace headrace::test {
namespace {

std::shared_ptr<SimulatedGpu> simulate(const SimulatedGpu::Options& options = {}) {
  return std::make_shared<SimulatedGpu>(options);
}

RunOptions epochs_of_jpegs(std::optional<std::int64_t> epochs) {
  RunOptions options = feeding(twelve_jpegs());
  options.epochs = epochs;
  return options;
}

// Has an edge between every two streams that can have one.
Graph four_streams(const char* device) {
  return parse(R"(batch_size: 3
params: {device: null}
ops:
  in: {op: external_source, dtype: uint8, ndim: 1, count: 12}
  photo: {op: decoders.image, inputs: [in], device: ${device}}
  mask: {op: random.uniform, range: [0, 256], shape: [30, 20], dtype: uint8}
  pair: {op: random_resized_crop, inputs: [[photo, mask]], size: 16}
  again: {op: flip, inputs: [pair.1.cpu()], device: ${device}}
outputs: {photo: photo.cpu(), window: pair.0, mask: again})",
               {{"device", device}});
}

TEST(GpuRuntime, EventsOrderAllStreamsUnderAnyDelays) {
  const RunOptions options = epochs_of_jpegs(3);
  const std::string expected = digest_of(four_streams("cpu"), options);
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    const auto device = simulate({.seed = seed, .longest_delay_us = 800});
    ASSERT_EQ(digest_of(four_streams("gpu"), on(device, options)), expected) << "seed " << seed;
    EXPECT_EQ(device->streams(), 5);  // Four actors', and the one that `to_host` uses.
    EXPECT_EQ(device->live_blocks(), 0);
  }
}

// The test above can fail.
TEST(GpuRuntime, WithoutEventWaitsTheStreamIsWrong) {
  const RunOptions options = epochs_of_jpegs(6);
  const auto device = simulate({.longest_delay_us = 3000, .ignores_waits = true});
  EXPECT_NE(digest_of(four_streams("gpu"), on(device, options)),
            digest_of(four_streams("cpu"), options));
}

TEST(GpuRuntime, ABatchIsAFewCopiesAndLaunches) {
  const auto own = simulate();
  RunOptions options = on(own, epochs_of_jpegs(2));
  options.memory_budget_bytes = 1;  // So that the first epoch has ended before the second starts.
  Pipeline exact(all_on_gpu(), options);
  EXPECT_THAT(drain(exact), SizeIs(6));
  EXPECT_EQ(own->launches(), 6 * 5 + 3 * 14);  // The first epoch also finds the marks.
  EXPECT_EQ(own->copies(), 6 * 3);             // Bits, findings, and the renders' descriptors.
  EXPECT_EQ(exact.decode_routes().kernels, 24);
  EXPECT_EQ(exact.profile().count("crop_indexes_built"), 12);

  const auto device = simulate();
  Pipeline pipeline(all_on_gpu("nvjpeg"), on(device, epochs_of_jpegs(2)));
  EXPECT_THAT(drain(pipeline), SizeIs(6));
  EXPECT_EQ(device->launches(), 6);
  EXPECT_EQ(device->copies(), 6);
  EXPECT_EQ(pipeline.decode_routes().hardware, 24);
  EXPECT_GT(device->region_decodes(), 12);

  const auto mixed = simulate();
  run_all(recipe({{"finish", "gpu"}}), on(mixed, epochs_of_jpegs(2)));
  EXPECT_EQ(mixed->copies(), 12);  // The pixels, and the descriptors.
}

TEST(GpuRuntime, EveryRouteOfNvjpegGivesTheImageAndIsCounted) {
  std::vector<Tensor> files = twelve_jpegs();
  const std::string whole = encode_jpeg(synthetic_image(0, 64, 48));
  const std::string turned_right(
      "\xff\xe1\0\x22"
      "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0",
      36);
  files[2] = bytes_of(whole.substr(0, 2) + turned_right + whole.substr(2));
  ASSERT_EQ(result_of("decoders.image", files[2]).shape(), Shape({64, 48, 3}));
  files[3] = bytes_of(whole.substr(0, 900) + "\xff\xd9");
  files[4] = bytes_of(encode_jpeg(synthetic_image(0, 64, 48), {.progressive = true}));
  const std::string expected = digest_of(recipe({}), feeding(files));
  for (const bool has_engine : {true, false}) {
    const auto device = simulate(
        {.longest_delay_us = 800, .has_jpeg_engine = has_engine, .decodes_regions = has_engine});
    Pipeline pipeline(all_on_gpu("nvjpeg"), on(device, feeding(files)));
    Digest digest;
    for (const StepResult& step : drain_to_host(pipeline)) digest.add(step);
    EXPECT_EQ(digest.hex(), expected);
    const auto [hardware, hybrid, cpu, kernels] = pipeline.decode_routes();
    EXPECT_THAT((std::array{hardware, hybrid, cpu, kernels}),
                ElementsAre(has_engine ? 10 : 0, has_engine ? 1 : 11, 1, 0));
    EXPECT_EQ(device->region_decodes() > 0, has_engine);
  }
}

TEST(GpuRuntime, AFileThatFailsOnEveryRouteIsOneBadSample) {
  std::vector<Tensor> files = twelve_jpegs();
  std::string file = encode_jpeg(synthetic_image(0, 64, 48));
  file[file.find("\xff\xc0") + 12] = 3;  // A quantization table that does not exist.
  files[6] = bytes_of(file);
  RunOptions options = on(simulate(), feeding(files));
  EXPECT_THAT(error_of<SampleError>([&] { run_all(all_on_gpu(), options); }),
              HasSubstr("p.yaml:5: photo (decoders.image): sample 6"));
  options.on_error = OnError::skip;
  EXPECT_EQ(digest_of(all_on_gpu(), options), digest_of(recipe({}), options));
}

TEST(GpuRuntime, TheConsumerNeverWaitsForTheDeviceButTheBudgetDoes) {
  const auto device = simulate();
  device->pause(true);
  RunOptions options = on(device, epochs_of_jpegs({}));
  options.memory_budget_bytes = 1;
  const auto stream = device->create_stream();
  Pipeline pipeline(recipe({{"finish", "gpu"}}), options);
  const Batch batch =
      pipeline.consumer_stream(stream->handle()).acquire(pipeline.next().value()["image"]);
  EXPECT_FALSE(batch.ready.at(0)->is_done());
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_EQ(device->launches(), 1);
  device->pause(false);
  EXPECT_TRUE(pipeline.next().has_value());
}

TEST(GpuRuntime, DeviceMemoryStaysWithinTheBudget) {
  RunOptions options = on(simulate({.longest_delay_us = 300}), epochs_of_jpegs(40));
  options.memory_budget_bytes = 1 << 20;
  Pipeline pipeline(recipe({{"decode", "gpu"}, {"finish", "gpu"}, {"side", "64"}}), options);
  while (pipeline.next()) {
  }
  const BufferPool::Stats stats = pipeline.gpu_buffer_stats();
  EXPECT_LT(stats.peak_bytes_in_use, 2 << 20);  // The batch in hand and size classes come on top.
  EXPECT_GT(stats.reuses, 5 * stats.allocations);
}

TEST(GpuRuntime, OutOfMemoryNamesTheOperatorAndIsNeverSkipped) {
  for (const std::int64_t memory_bytes : {1000, 30'000, 60'000}) {
    RunOptions options = on(simulate({.memory_bytes = memory_bytes}), epochs_of_jpegs(1));
    options.on_error = OnError::skip;
    EXPECT_THAT(error_of<MachineError>([&] { run_all(all_on_gpu(), options); }),
                AllOf(HasSubstr("p.yaml:"), HasSubstr("out of GPU memory")));
  }
}

TEST(GpuRuntime, AFaultNamesTheOperatorEvenInTheLastStep) {
  for (const std::int64_t launch : {0, 2}) {
    const auto device = simulate({.longest_delay_us = 2000, .faulting_launch = launch});
    EXPECT_THAT(error_of<MachineError>([&] {
                  run_all(recipe({{"finish", "gpu"}}), on(device, epochs_of_jpegs(1)));
                }),
                AllOf(HasSubstr("p.yaml:"), HasSubstr("illegal memory access")));
  }
  RunOptions alone = on(simulate({.faulting_launch = 1}), epochs_of_jpegs(1));
  alone.memory_budget_bytes = 1;
  EXPECT_THAT(error_of<MachineError>([&] {
                run_all(recipe({{"finish", "gpu"}}), alone);
              }),
              HasSubstr("p.yaml:8: image (crop_mirror_normalize): "));
}

TEST(GpuRuntime, CanBeDroppedAtAnyMomentAndABatchOutlivesIt) {
  const RunOptions options = epochs_of_jpegs({});
  for (std::uint64_t round = 0; round < 30; ++round) {
    const auto device = simulate({.seed = round, .longest_delay_us = 500});
    const auto stream = device->create_stream();
    Batch kept;
    {
      Pipeline pipeline(four_streams("gpu"), on(device, options));
      const gpu::ConsumerStream consumer = pipeline.consumer_stream(stream->handle());
      for (std::uint64_t step = 0; step < round % 4; ++step)
        kept = consumer.acquire(pipeline.next().value()["window"]);
    }
    EXPECT_EQ(device->live_blocks() > 0, kept.size() > 0);
    kept = {};
    EXPECT_EQ(device->live_blocks(), 0);
  }
}

}  // namespace
}  // namespace headrace::test

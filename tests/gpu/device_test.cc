// Operators and pipelines must give the CPU's results on any device.

#include <cmath>

#include "actors/local/runtime.h"
#include "tests/gpu/device_fixture.h"
#include "tests/support/jpeg_support.h"
#include "tests/support/random_graphs.h"

namespace headrace::test {
namespace {

class OnDevice : public DeviceFixture {
 protected:
  // `build` adds operators after an edge, and returns the last.
  void expect_same_as_cpu(const std::vector<Tensor>& samples,
                          const std::function<Edge(GraphBuilder&, Edge)>& build,
                          const std::string& layout = "") {
    std::vector<std::string> digests;
    for (const bool on_gpu : {false, true}) {
      GraphBuilder graph(schemas);
      const Call source = graph.add("external_source", {},
                                    {{"dtype", name_of(samples[0].dtype())},
                                     {"ndim", samples[0].shape().rank()},
                                     {"layout", layout}},
                                    {.name = "in"});
      graph.output("out", build(graph, on_gpu ? source.gpu() : source.cpu()));
      const Graph built = graph.build(5);
      ASSERT_EQ(make_plan(built, schemas).vertices.back().vertex.device,
                on_gpu ? Device::gpu : Device::cpu);
      digests.push_back(digest_of(built, on(device, feeding(samples))));
    }
    ASSERT_EQ(digests[0], digests[1]);
  }

  SchemaSet schemas = Registry::builtin().schemas();
};

INSTANTIATE_TEST_SUITE_P(Gpu, OnDevice, ::testing::Values("simulated", "cuda"),
                         [](const auto& info) { return info.param; });

TEST_P(OnDevice, RandomChainsEqualTheCpuOnRaggedOddAndTinyImages) {
  for (int seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    const std::int64_t channels = std::array{3, 3, 1, 4, 2}[seed % 5];
    RandomStream sizes({}, 1, seed);
    std::vector<Tensor> images = {synthetic_image(0, 1, 1, channels),
                                  synthetic_image(1, 1, 37, channels),
                                  synthetic_image(2, 129, 1, channels)};
    for (int index = 0; index < 3; ++index)
      images.push_back(synthetic_image(index, 1 + sizes.below(90), 1 + sizes.below(90), channels));
    expect_same_as_cpu(
        images,
        [&](GraphBuilder& graph, Edge image) {
          RandomStream random({}, 0, seed);
          if (seed % 7 == 0)
            image = graph.add("cast", {image}, {{"dtype", dtype_names()[2 + seed / 7 % 10]}});
          for (int length = 0; length <= seed % 4; ++length)
            image = add_random_image_operator(graph, image, random, 40);
          return image;
        },
        "HWC");
    if (HasFailure()) return;
  }
}

TEST_P(OnDevice, SweepsEqualTheCpu) {
  using Numbers = std::vector<double>;
  const std::vector<std::pair<std::string, std::vector<Keyword>>> calls = {
      {"rotate", {{"angle", 33}, {"fill_value", Numbers{1, 2, 3}}}},
      {"warp_affine", {{"matrix", Numbers{1, 0.2, -3, 0.1, 0.9, 2}}, {"interp_type", "nearest"}}},
      {"pad", {{"axis_names", "HW"}, {"align", 16}, {"fill_value", Numbers{1, 2, 3}}}},
      {"pad_to_batch", {}},
      {"slice", {{"start", -2}, {"shape", 20}, {"out_of_bounds_policy", "pad"}}},
      {"slice", {{"rel_start", 0.2}, {"rel_end", 0.9}}},
      {"paste", {{"ratio", 1.5}}},
      {"erase", {{"anchor", Numbers{0, 0, 5, 5}}, {"shape", 9}, {"fill_value", 7}}},
      {"transpose", {{"perm", Numbers{2, 0, 1}}}},
      {"reshape", {{"shape", -1}}},
      {"stack", {{"axis", 1}}},
      {"brightness_contrast", {{"contrast", 1.7}, {"dtype", "float32"}}},
      {"hsv", {{"hue", 50}}},
      {"color_twist", {{"saturation", 0.3}, {"brightness", 1.2}}},
      {"color_space_conversion", {{"image_type", "rgb"}, {"output_type", "gray"}}},
      {"gaussian_blur", {{"sigma", Numbers{2, 0.7}}}},
      {"lookup_table", {{"keys", Numbers{3, 90}}, {"values", Numbers{1, 2}}, {"default_value", 5}}},
      {"noise.gaussian", {{"stddev", 20}}},
      {"normalize", {{"axis_names", "HW"}}},
      {"normalize", {{"mean", 100}, {"stddev", 3}}}};
  const std::vector<Tensor> images = {synthetic_image(0, 1, 1), synthetic_image(1, 2, 37),
                                      synthetic_image(2, 129, 3), synthetic_image(3, 50, 41)};
  for (const auto& call : calls) {
    for (const std::string dtype : {"uint8", "uint16", "float32"}) {
      if (call.first == "lookup_table" && dtype == "float32") continue;
      SCOPED_TRACE(call.first + " of " + dtype);
      expect_same_as_cpu(
          images,
          [&](GraphBuilder& graph, const Edge& image) -> Edge {
            return graph.add(call.first, {graph.add("cast", {image}, {{"dtype", dtype}})},
                             call.second);
          },
          "HWC");
    }
  }
}

TEST_P(OnDevice, AugmentationsEqualTheCpu) {
  using Numbers = std::vector<double>;
  const Numbers factors = {0.3, 1.8};
  const std::vector<std::pair<std::string, std::vector<Keyword>>> calls = {
      {"color_jitter",
       {{"brightness", factors},
        {"contrast", factors},
        {"saturation", factors},
        {"hue", Numbers{-0.4, 0.4}}}},
      {"grayscale", {}},
      {"equalize", {{"as_opencv", true}}},
      {"rand_augment", {{"n", 12}, {"interp_type", "linear"}}},
      {"auto_augment", {}},
      {"aug_mix", {}},
      {"timm_augment", {{"layers", 20}}},
      {"timm_augment", {{"operations", "gaussianblur"}, {"probabilities", 1}}},
      {"random_erasing", {{"probability", 1}, {"fill_value", Numbers{1, 2, 3}}}},
      {"warp_perspective",
       {{"matrix", Numbers{1, 0.2, -3, 0.1, 0.9, 2, 0.002, 0.001, 1}},
        {"interp_type", "cubic"},
        {"border", "reflect"}}},
      {"tensor_resize", {{"axis_names", "WC"}, {"sizes", Numbers{9, 2}}}}};
  const std::vector<Tensor> images = {synthetic_image(0, 1, 1), synthetic_image(1, 2, 37),
                                      synthetic_image(2, 129, 3), synthetic_image(3, 50, 41)};
  for (const auto& call : calls) {
    SCOPED_TRACE(call.first);
    expect_same_as_cpu(
        images,
        [&](GraphBuilder& graph, const Edge& image) -> Edge {
          return graph.add(call.first, {image}, call.second);
        },
        "HWC");
  }
}

TEST_P(OnDevice, VolumesEqualTheCpu) {
  using Numbers = std::vector<double>;
  const std::vector<std::pair<std::string, std::vector<Keyword>>> calls = {
      {"resize", {{"size", Numbers{7, 9, 5}}}},
      {"resize", {{"size", Numbers{7, 9, 5}}, {"interp_type", "nearest"}}},
      {"rotate", {{"angle", 33}, {"axis", Numbers{1, 2, 3}}}},
      {"rotate", {{"angle", 33}, {"axis", Numbers{1, 2, 3}}, {"interp_type", "nearest"}}},
      {"flip", {{"depthwise", true}}},
      {"gaussian_blur", {{"sigma", 0.6}}}};
  for (const auto& call : calls) {
    SCOPED_TRACE(call.first);
    expect_same_as_cpu(
        {synthetic_image(0, 1, 1, 1), synthetic_image(1, 12, 9, 4)},
        [&](GraphBuilder& graph, const Edge& image) -> Edge {
          const Edge bare = graph.add("reshape", {image}, {{"layout", "DHW"}});
          return graph.add(
              call.first,
              {graph.add("expand_dims", {bare}, {{"axes", 3}, {"new_axis_names", "C"}})},
              call.second);
        },
        "HWC");
  }
}

TEST_P(OnDevice, RandomProgramsEqualTheCpuInGraphAndDebugMode) {
  for (int seed = 0; seed < 25; ++seed) {
    const auto built = [&](bool on_gpu) {
      GraphBuilder graph(schemas);
      add_random_program(graph, seed, on_gpu);
      return graph.build(5, seed);
    };
    const RunOptions options = on(device, random_program_options(seed));
    const std::string expected = digest_of(built(false), options);
    ASSERT_EQ(digest_of(built(true), options), expected) << seed;
    const auto define = [&](DebugGraph& graph) { add_random_program(graph, seed, true); };
    ASSERT_EQ(digest_of(Pipeline::debug(define, 5, seed, options)), expected) << seed;
  }
}

TEST_P(OnDevice, ClipsEqualTheCpu) {
  std::vector<Tensor> clips;
  for (const std::int64_t frames : {1, 4, 3}) {
    const Tensor film = synthetic_image(frames, 31, frames * 23);
    clips.emplace_back(DType::uint8, Shape{frames, 23, 31, 3}, film.buffer());
  }
  expect_same_as_cpu(
      clips,
      [](GraphBuilder& graph, Edge clip) -> Edge {
        clip = graph.add("gaussian_blur", {clip}, {{"sigma", 1}});
        clip = graph.add("sequence_rearrange", {clip}, {{"new_order", Numbers{0, 0}}});
        clip = graph.add("random_resized_crop", {clip}, {{"size", 9}, {"per_frame", true}});
        return graph.add("crop_mirror_normalize", {clip}, {{"std", 50}});
      },
      "FHWC");
}

TEST_P(OnDevice, ExpressionsEqualTheCpuForEveryDtype) {
  const std::vector<double> values = {0, 1, -1, 2, -7.5, 0.3, 100, 255, 70000, -3e9, 1e19, NAN};
  const std::vector<Tensor> samples = {Tensor::of<double>({12}, values),
                                       Tensor::of<double>({0}, {})};
  for (const std::string& first : dtype_names()) {
    for (const char* second : {"uint8", "int64", "uint64", "float16", "float32"}) {
      SCOPED_TRACE(first + " " + second);
      expect_same_as_cpu(samples, [&](GraphBuilder& graph, const Edge& input) {
        const Edge column = graph.add("subscript", {graph.compute(first + "($0)", {input})},
                                      {{"index", "::-1, None"}});
        const Edge row = graph.compute(std::string(second) + "($0)", {input});
        return graph.compute("where($0 < $1, $0 * $1 - $1, max($0, $1) // max($1, 1))",
                             {column, row});
      });
    }
  }
}

TEST_P(OnDevice, DebugModeDecodesAsGraphModeDoes) {
  const auto define = [](GraphBuilder& graph) {
    const Call file =
        graph.add("external_source", {}, {{"dtype", "uint8"}, {"ndim", 1}}, {.name = "in"});
    graph.output("out", graph.add("decoders.image", {file}, {}, {.device = Device::automatic}));
  };
  GraphBuilder graph(schemas);
  define(graph);
  const RunOptions options = on(device, feeding(twelve_jpegs()));
  EXPECT_EQ(digest_of(Pipeline::debug(define, 4, 0, options)), digest_of(graph.build(4), options));
}

TEST_P(OnDevice, VeryLargeImagesEqualTheCpu) {
  const auto noise = [](std::int64_t width, std::int64_t height) {
    Tensor image = Tensor::zeros(DType::uint8, {height, width, 3});
    std::uint32_t state = 1;
    for (std::uint8_t& value : image.mutable_values<std::uint8_t>())
      value = (state = state * 1664525 + 1013904223) >> 24;
    return image;
  };
  const std::vector<Tensor> images = {noise(4000, 3000), noise(70'001, 3), noise(2, 70'001)};
  expect_same_as_cpu(
      images,
      [](GraphBuilder& graph, const Edge& image) -> Edge {
        return graph.add("resize", {image}, {{"size", {225, 223}}});
      },
      "HWC");
  expect_same_as_cpu(
      images,
      [](GraphBuilder& graph, const Edge& image) -> Edge { return graph.add("flip", {image}); },
      "HWC");
  expect_same_as_cpu({noise(9, 7)}, [](GraphBuilder& graph, const Edge& image) -> Edge {
    return graph.add("resize", {image}, {{"size", {2001, 1999}}, {"interp_type", "cubic"}});
  });
}

TEST_P(OnDevice, ManyChannelsAndPlanesEqualTheCpu) {
  for (const char* layout : {"HWC", "CHW"}) {
    expect_same_as_cpu(
        {synthetic_image(0, 13, 11, 7)},
        [](GraphBuilder& graph, const Edge& image) -> Edge {
          return graph.add("resize", {image}, {{"size", {9, 20}}, {"interp_type", "lanczos"}});
        },
        layout);
  }
}

TEST_P(OnDevice, CastAndCopyEqualTheCpuForEveryPairOfTypes) {
  std::vector<double> values = {0,     1,    -1,   0.5,   2.5,  -2.5,   127.5, 255.49,
                                65504, 2049, 1e10, -1e10, 1e30, 0x1p63, 1e-7};
  for (int index = 0; index < 2100; ++index) values.push_back(index * 37.3 - 9000);
  const std::vector<Tensor> samples = {Tensor::of<double>({std::ssize(values)}, values),
                                       Tensor::zeros(DType::float64, {0}),
                                       Tensor::zeros(DType::float64, {8})};
  for (const std::string& from : dtype_names()) {
    for (const std::string& to : dtype_names()) {
      SCOPED_TRACE(from + " to " += to);
      expect_same_as_cpu(samples, [&](GraphBuilder& graph, const Edge& input) -> Edge {
        return graph.add("cast",
                         {graph.add("copy", {graph.add("cast", {input}, {{"dtype", from}})})},
                         {{"dtype", to}});
      });
    }
  }
}

TEST_P(OnDevice, ConstantsAndDownloads) {
  const Graph graph = parse(
      "batch_size: 3\nops: {c: {op: copy, inputs: [[1, 2, 3]], device: gpu}}\noutputs: {out: "
      "c.cpu()}");
  EXPECT_THAT(numbers_of(run_all(graph, on(device, {.steps = 1})).at(0)["out"].stacked()),
              ElementsAre(1, 2, 3, 1, 2, 3, 1, 2, 3));
}

TEST_P(OnDevice, TheMixedRouteEqualsTheCpu) {
  const RunOptions options = on(device, feeding(twelve_jpegs()));
  EXPECT_EQ(digest_of(recipe({{"finish", "gpu"}}), options), digest_of(recipe({}), options));
}

TEST_P(OnDevice, TheStreamDoesNotDependOnThreadsBatchesOrFusion) {
  for (const char* decoder : {"exact", "nvjpeg"}) {
    SCOPED_TRACE(decoder);
    Graph graph = all_on_gpu(decoder);
    RunOptions options = on(device, feeding(twelve_jpegs()));
    options.threads = 1;
    const std::string expected = digest_of(graph, options);
    options.threads = 7;
    graph.batch_size = 1;
    EXPECT_EQ(digest_of(graph, options), expected);
    graph.batch_size = 12;
    EXPECT_EQ(digest_of(graph, options), expected);
    options.optimize = false;
    EXPECT_EQ(digest_of(graph, options), expected) << "a region decodes differently from the whole";
  }
}

// Copies each batch on a stream of its own, and drops it at once.
TEST_P(OnDevice, AConsumerReadsOnItsOwnStreamAfterDroppingTheBatch) {
  if (GetParam() == "simulated")
    device = std::make_shared<SimulatedGpu>(SimulatedGpu::Options{.longest_delay_us = 1500});
  std::vector<Tensor> files = twelve_jpegs();
  files[5] = bytes_of("bad");
  RunOptions options = on(device, feeding(files));
  options.epochs = 6;
  options.on_error = OnError::replace;  // So that some batches must be put together.

  const auto stream = device->create_stream();
  BufferPool pinned(device->pinned_memory());
  std::vector<Tensor> copies;
  {
    Pipeline pipeline(recipe({{"finish", "gpu"}}), options);
    const gpu::ConsumerStream consumer = pipeline.consumer_stream(stream->handle());
    for (const StepResult& step : pipeline) {
      const Tensor images = consumer.acquire(step["image"]).stacked();
      EXPECT_THAT(error_of<Error>([&] { images.bytes(); }), HasSubstr("on the GPU"));
      copies.push_back(pinned.take(images.dtype(), images.shape()));
      stream->copy(copies.back().buffer().get(), images.buffer().get(), images.size_bytes());
    }
  }
  stream->synchronize();
  const auto expected = run_all(recipe({}), options);
  ASSERT_EQ(copies.size(), expected.size());
  for (std::size_t step = 0; step < copies.size(); ++step) {
    ASSERT_TRUE(std::ranges::equal(copies[step].bytes(), expected[step]["image"].stacked().bytes()))
        << step;
  }
}

}  // namespace
}  // namespace headrace::test

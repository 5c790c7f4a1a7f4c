#include "graph/serialize.h"
#include "tests/gpu/gpu_support.h"
#include "tests/support/random_graphs.h"
#include "tests/support/test_cluster.h"

namespace headrace::test {
namespace {

std::vector<std::string> local_names(const Graph& graph) {
  std::vector<std::string> names;
  for (const BoundNode& bound :
       make_plan(graph, Registry::builtin().schemas(), {.distribute = true}).vertices)
    names.push_back(bound.vertex.name);
  return names;
}

TEST(Partition, TheRecipeIsCutBeforeItWidens) {
  const SchemaSet schemas = Registry::builtin().schemas();
  const Graph graph = load_pipeline(source_path("examples/train.yaml"), schemas, {{"data", "."}});
  EXPECT_THAT(local_names(graph), ElementsAre("(part 0)", "heads", "image"));
  const Plan plan = make_plan(graph, schemas, {.distribute = true});
  EXPECT_EQ(to_string(plan.vertices[0].outputs[0]), "uint8[224, 224, 3] HWC");
}

TEST(Partition, PinsAreKeptAndStored) {
  const Graph graph = parse(R"(ops:
  files: {op: readers.file, file_root: .}
  photo: {op: decoders.image, inputs: [files.data], place: local}
outputs: {photo: photo})");
  EXPECT_THAT(local_names(graph), ElementsAre("(part 0)", "photo"));
  EXPECT_EQ(deserialize(serialize(graph)), graph);
  EXPECT_THAT(error_of([] {
                local_names(parse(R"(ops:
  in: {op: external_source, dtype: uint8, ndim: 1, place: far}
outputs: {x: in})"));
              }),
              AllOf(HasSubstr("p.yaml:2"), HasSubstr("cannot be placed on 'far'")));
}

TEST(Partition, OnlyNodesWithTheLabelGetAPinnedOperator) {
  const Graph graph = parse(R"(ops:
  ids: {op: readers.range, count: 9, place: local}
  same: {op: copy, inputs: [ids], place: ssd}
outputs: {x: same})");
  TestCluster cluster(1);
  EXPECT_THAT(error_of([&] { run_all(graph, cluster.with_nodes()); }),
              AllOf(HasSubstr(cluster[0].address().text()), HasSubstr("lacks the label 'ssd'")));
  cluster.add({.labels = {"ssd"}});
  EXPECT_EQ(digest_of(graph, cluster.with_nodes()), digest_of(graph));
  EXPECT_EQ(cluster[0].status().samples_total, 0);
  EXPECT_GE(cluster[1].status().samples_total, 9);
}

TEST(Partition, AGpuNodePullsStraightFromCpuNodes) {
  const Graph graph = parse(R"(batch_size: 4
ops:
  ids: {op: readers.range, count: 12, place: disk}
  ms: {op: random.uniform, range: [0, 1]}
  noise: {op: random.uniform, shape: [30, 20, 3], range: [0, 255]}
  loaded: {op: delay, inputs: [noise], ms: {from: ms}, place: disk}
  bytes: {op: cast, inputs: [loaded], dtype: uint8, device: gpu}
  small: {op: resize, inputs: [bytes], size: 8}
outputs: {x: small.cpu(), id: ids})");
  const auto gpu = std::make_shared<SimulatedGpu>(SimulatedGpu::Options{.longest_delay_us = 200});
  const std::string expected = digest_of(graph, on(gpu, {}));
  const std::int64_t launches = gpu->launches();

  TestCluster cluster;
  cluster.add({.labels = {"disk"}});
  cluster.add({.accelerator = gpu});
  Pipeline pipeline(graph, cluster.with_nodes());
  for (const BoundNode& bound : pipeline.plan().vertices) {
    for (const TensorSpec& spec : bound.outputs) EXPECT_NE(spec.shape, (Shape{30, 20, 3}));
  }
  Digest digest;
  for (const StepResult& step : pipeline) digest.add(step);
  EXPECT_EQ(digest.hex(), expected);
  EXPECT_GT(gpu->launches(), launches);
}

TEST(Partition, TheConsumersGpuFinishesWhatNodesDecode) {
  const TestCluster cluster(2);
  const RunOptions options =
      on(std::make_shared<SimulatedGpu>(SimulatedGpu::Options{.longest_delay_us = 200}),
         feeding(twelve_jpegs()));
  const Graph graph = recipe({{"finish", "gpu"}});
  EXPECT_EQ(digest_of(graph, cluster.with_nodes(options)), digest_of(graph, options));
}

TEST(Partition, NodesSendAGpuOnlyTheWindowThatItDecodes) {
  TestCluster cluster;
  const TemporaryFolder photos;
  for (int index = 0; index < 8; ++index) {
    std::string file = encode_jpeg(synthetic_image(index, 400, 300), {.progressive = index == 0});
    std::string exif(
        "\xff\xe1\0\x22"
        "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\0\0\0\0\0\0\0",
        36);
    exif[29] = static_cast<char>(index + 1);  // The orientation.
    photos.write("class/" + std::to_string(index) + ".jpg", file.insert(2, exif));
  }
  photos.write("class/bad.jpg", "not an image");
  cluster.add({.data_roots = {photos.path()}});
  for (const std::string more : {"", ", seed: 5"}) {
    const Graph graph = parse(R"(batch_size: 9
params: {data: null}
ops:
  files: {op: readers.file, file_root: "${data}"}
  photo: {op: decoders.image, inputs: [files.data], device: gpu}
  window: {op: random_resized_crop, inputs: [photo], size: 16, random_area: [0.05, 0.1])" +
                                  more + R"(}
outputs: {x: window.cpu()})",
                              {{"data", photos.path().string()}});
    const RunOptions options = on(std::make_shared<SimulatedGpu>(SimulatedGpu::Options()),
                                  {.epochs = 4, .on_error = OnError::skip});
    // Pinned, so that the GPU is the consumer's.
    Graph pinned = graph;
    for (Vertex& vertex : pinned.vertices)
      vertex.place = vertex.op == "readers.file" ? "" : "local";
    Pipeline pipeline(pinned, cluster.with_nodes(options));
    Digest digest;
    for (const StepResult& step : pipeline) digest.add(step);
    EXPECT_EQ(digest.hex(), digest_of(graph, options));
    EXPECT_THAT(pipeline.passed_over().at(0).message, HasSubstr("photo (decoders.image)"));
    EXPECT_EQ(pipeline.decode_routes().kernels, 7 * 4);
    EXPECT_EQ(pipeline.decode_routes().cpu, 4);  // The progressive file.
    EXPECT_GT(pipeline.profile().operators.at(0).nodes.at(0).count("crops_spliced"), 0);
    EXPECT_EQ(pipeline.profile().count("crop_indexes_built"), 0);
  }
}

TEST(Partition, RandomGraphsGiveTheSameBitsHoweverTheyAreCut) {
  TestCluster cluster;
  cluster.add({.labels = {"a"}});
  cluster.add({.labels = {"a", "b"}, .threads = 2});
  std::vector<Tensor> files = twelve_jpegs();
  files[5] = bytes_of("not an image");
  const std::array<std::string, 6> places = {"", "", "", "local", "a", "b"};
  for (int seed = 0; seed < 40; ++seed) {
    RandomStream random({}, 1, seed);
    GraphBuilder builder(Registry::builtin().schemas());
    const Call file = builder.add("external_source", {},
                                  {{"dtype", "uint8"}, {"ndim", 1}, {"count", 12}}, {.name = "in"});
    std::vector<Edge> images = {builder.add("decoders.image", {file})};
    if (seed % 3 == 0)
      images[0] = Edge::sets({images[0], builder.add("resize", {images[0]}, {{"size", 31}})});
    for (int length = 0; length < 6; ++length) {
      const Edge from = images[random.below(std::ssize(images))];
      images.push_back(add_random_image_operator(builder, from, random));
    }
    for (std::size_t set = 0; set < images[0].set_count(); ++set) {
      for (const int index : {4, 5, 6})
        builder.output(std::to_string(10 * set + index), images[index].set(set));
    }
    Graph graph = builder.build(5, seed);
    for (Vertex& vertex : graph.vertices) {
      if (vertex.name != "in")
        vertex.place = places[RandomStream({}, seed, vertex.relation).below(6)];
    }
    RunOptions options = feeding(files);
    options.on_error = seed % 2 == 0 ? OnError::skip : OnError::replace;
    ASSERT_EQ(digest_of(graph, cluster.with_nodes(options)), digest_of(graph, options)) << seed;
  }
}

}  // namespace
}  // namespace headrace::test

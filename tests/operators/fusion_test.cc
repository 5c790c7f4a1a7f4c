#include <fmt/format.h>

#include "formats/image/image_encoder.h"
#include "kernels/image/simd_kernels.h"
#include "tests/support/random_graphs.h"
#include "tests/support/support.h"
#include "tools/demo/synthetic_image.h"

namespace headrace::test {
namespace {

// "a+b" for each fused stage.
std::vector<std::string> fusions(const Plan& plan) {
  std::vector<std::string> fused;
  for (const Stage& stage : plan.stages) {
    std::vector<std::string> names;
    names.reserve(stage.vertices.size());
    for (const int index : stage.vertices) names.push_back(plan.vertices[index].vertex.name);
    if (names.size() > 1) fused.push_back(fmt::format("{}", fmt::join(names, "+")));
  }
  return fused;
}

std::string after_decode(const std::string& rest) {
  return "ops:\n  in: {op: external_source, dtype: uint8, ndim: 1}\n  d: {op: decoders.image, "
         "inputs: [in]}\n" +
         rest;
}

RunOptions feeding_images() {
  std::vector<Tensor> files;
  for (int index = 0; index < 6; ++index) {
    const Tensor image = synthetic_image(index, 1 + index * 37 % 101, 90 - index * 17);
    files.push_back(bytes_of(index == 3 ? encode_png(image) : encode_jpeg(image)));
  }
  return feeding(files);
}

TEST(Fusion, TheRecipesBecomeOneKernel) {
  const SchemaSet schemas = Registry::builtin().schemas();
  const auto fusions_in = [&](const char* file, bool optimize) {
    return fusions(
        make_plan(load_pipeline(source_path(file), schemas, {{"data", "."}}), schemas, {optimize}));
  };
  EXPECT_THAT(fusions_in("examples/train.yaml", true), ElementsAre("photo+window+image"));
  EXPECT_THAT(fusions_in("examples/validate.yaml", true), ElementsAre("photo+scaled+image"));
  EXPECT_THAT(fusions_in("examples/train.yaml", false), IsEmpty());
}

TEST(Fusion, StopsWhereAnImageIsSharedOrTheOrderWouldChange) {
  EXPECT_THAT(fusions(plan_of(after_decode("  f: {op: flip, inputs: [d]}\noutputs: {a: d, b: f}"))),
              IsEmpty());
  EXPECT_THAT(fusions(plan_of(after_decode(
                  "  f: {op: flip, inputs: [d]}\n  r: {op: resize, inputs: [f], size: 4}\n"
                  "  c: {op: crop, inputs: [r], crop: 2}\noutputs: {a: c}"))),
              ElementsAre("d+f", "r+c"));
}

TEST(Fusion, RandomChainsGiveTheSameBitsFusedOrNotOnEveryTarget) {
  const SchemaSet schemas = Registry::builtin().schemas();
  const RunOptions fused = feeding_images();
  RunOptions unfused = fused;
  unfused.optimize = false;
  const std::vector<std::string> targets = simd::available_targets();
  for (int seed = 0; seed < 200; ++seed) {
    RandomStream random({}, 0, seed);
    GraphBuilder builder(schemas);
    const Call file =
        builder.add("external_source", {}, {{"dtype", "uint8"}, {"ndim", 1}}, {.name = "in"});
    Edge image = builder.add("decoders.image", {file});
    if (seed % 4 == 0)
      image = Edge::sets(
          {image,
           builder.add("resize", {builder.add("decoders.image", {file}, {}, {.name = "again"})},
                       {{"size", 31}})});
    for (int length = 0; length <= seed % 5; ++length)
      image = add_random_image_operator(builder, image, random);
    for (std::size_t set = 0; set < image.set_count(); ++set)
      builder.output(std::to_string(set), image.set(set));
    const Graph graph = builder.build(4, seed);
    ASSERT_THAT(fusions(make_plan(graph, schemas)), Not(IsEmpty()));

    const std::string expected = digest_of(graph, unfused);
    for (const std::string& target : targets) {
      simd::use_target(target);
      ASSERT_EQ(simd::active_target(), target);
      ASSERT_EQ(digest_of(graph, fused), expected) << "seed " << seed << " on " << target;
    }
    simd::use_target(targets.front());
  }
}

TEST(Fusion, ALeaderIsNotFusedWithWhatWaitsForItsFollower) {
  Registry registry = Registry::builtin();
  registry.add(
      {.name = "is_dark",
       .min_inputs = 1,
       .max_inputs = 1,
       .infer = [](const BoundNode&) { return std::vector<TensorSpec>{{DType::boolean}}; }},
      nullptr);
  const Graph graph = parse(after_decode(R"(
  mask: {op: constant, idata: 9, shape: [20, 20]}
  pair: {op: random_resized_crop, inputs: [[d, mask]], size: 4}
  dark: {op: is_dark, inputs: [pair.1]}
  out: {op: flip, inputs: [pair.0], vertical: {from: dark}}
outputs: {out: out})"),
                            {}, registry);
  EXPECT_THAT(fusions(make_plan(graph, registry.schemas())), ElementsAre("d+pair"));
}

TEST(Fusion, AnErrorNamesTheMemberAtFault) {
  const Graph graph = parse(after_decode(
      "  c: {op: crop, inputs: [d], crop: 60}\n  f: {op: flip, inputs: [c]}\noutputs: {a: f}"));
  EXPECT_THAT(error_of<SampleError>([&] { run_all(graph, feeding_images()); }),
              HasSubstr("p.yaml:4: c (crop): sample 0"));
  std::string png = encode_png(synthetic_image(0, 64, 64));
  png.resize(png.size() / 2);
  EXPECT_THAT(error_of<SampleError>([&] { run_all(graph, feeding({bytes_of(png)})); }),
              HasSubstr("p.yaml:3: d (decoders.image)"));
}

TEST(RelationGroup, MembersOfAnySizeGetTheSameWindow) {
  // Each pixel holds its own relative position.
  const auto positions = [](std::int64_t width, std::int64_t height) {
    std::vector<double> values;
    for (std::int64_t y = 0; y < height; ++y) {
      for (std::int64_t x = 0; x < width; ++x) {
        values.push_back((static_cast<double>(x) + 0.5) / static_cast<double>(width));
        values.push_back((static_cast<double>(y) + 0.5) / static_cast<double>(height));
      }
    }
    return Tensor::of<double>({height, width, 2}, values);
  };
  GraphBuilder graph(Registry::builtin().schemas());
  const Edge both =
      Edge::sets({graph.add("copy", {positions(90, 60)}), graph.add("copy", {positions(43, 71)})});
  const Call pair = graph.add("random_resized_crop", {both}, {{"size", 5}, {"antialias", false}});
  graph.output("first", pair.set(0));
  graph.output("second", pair.set(1));
  const StepResult step = run_all(graph.build(50), {.steps = 1}).at(0);
  for (std::size_t index = 0; index < step.size(); ++index) {
    EXPECT_THAT(numbers_of(step["second"][index]),
                Pointwise(::testing::DoubleNear(1e-9), numbers_of(step["first"][index])));
  }
  EXPECT_NE(numbers_of(step["first"][0]), numbers_of(step["first"][1]));
}

}  // namespace
}  // namespace headrace::test

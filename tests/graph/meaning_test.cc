#include "graph/serialize.h"
#include "tests/support/test_cluster.h"

namespace headrace::test {
namespace {

constexpr const char* kSources = R"(ops:
  label: {op: external_source, dtype: int32, shape: [1], meaning: class_label}
  mask: {op: external_source, dtype: uint8, shape: [-1, -1, 1], layout: HWC, meaning: mask}
  image: {op: external_source, dtype: uint8, shape: [-1, -1, 3], layout: HWC}
  boxes: {op: external_source, dtype: float32, shape: [-1, 4], meaning: boxes_ltrb_ratio}
  coin: {op: random.coin_flip}
  first: {op: subscript, inputs: [label], index: "0"}
  scaled: {op: expression, formula: "boxes * 2"}
  xywh: {op: declare, inputs: [boxes], meaning: boxes_xywh_ratio}
  pixels: {op: declare, inputs: [boxes], meaning: boxes_ltrb}
  real: {op: expression, formula: "label * 0.5"}
)";

Graph graph_ending_in(const std::string& op) {
  return parse(kSources + ("  it: " + op) + "\noutputs: {it: it}");
}

// Fusion and nodes must not change it.
std::string meaning_of(const std::string& op) {
  const SchemaSet schemas = Registry::builtin().schemas();
  const auto planned = [&](PlanOptions options) {
    const Plan plan = make_plan(graph_ending_in(op), schemas, options);
    return plan.spec_of(plan.outputs[0].port).meaning;
  };
  const Meaning plain = planned({.optimize = false});
  EXPECT_EQ(planned({.distribute = true}), plain) << op;
  return name_of(plain);
}

std::string refusal_of(const std::string& op) {
  return error_of([&] { make_plan(graph_ending_in(op), Registry::builtin().schemas()); });
}

TEST(Meaning, LastsExactlyAsLongAsItIsTrue) {
  const std::map<std::string, std::vector<std::string>> operators = {
      {"class_label",
       {"{op: copy, inputs: [first]}", "{op: cast, inputs: [label], dtype: int64}",
        "{op: reshape, inputs: [label], shape: [1, 1]}", "{op: squeeze, inputs: [label], axes: 0}",
        "{op: expression, formula: int64(first - 1)}", "{if: coin, then: first, else: 0}",
        "{op: lookup_table, inputs: [label], values: [1, 0], dtype: int32}"}},
      {"mask",
       {"{op: resize, inputs: [mask], size: 8}", "{op: rotate, inputs: [mask], angle: 9}",
        "{op: flip, inputs: [mask]}", "{op: crop, inputs: [mask], crop: 2}",
        "{op: slice, inputs: [mask], shape: 2}", "{op: pad, inputs: [mask], align: 4}",
        "{op: cast, inputs: [mask], dtype: float32}", "{op: squeeze, inputs: [mask], axes: 2}",
        "{op: expression, formula: 'where(mask == 255, 0, mask)'}",
        "{op: python_function, inputs: [mask]}", "{op: cat, inputs: [mask, mask]}"}},
      {"boxes_ltrb_ratio",
       {"{op: bb_flip, inputs: [boxes]}", "{op: subscript, inputs: [boxes], index: ':5'}",
        "{op: cat, inputs: [boxes, boxes]}", "{if: coin, then: boxes, else: boxes}"}},
      {"per_object",
       {"{op: copy, inputs: [scaled]}", "{op: subscript, inputs: [boxes], index: ':, 0'}",
        "{op: subscript, inputs: [boxes], index: ':, ::-1'}", "{op: cat, inputs: [boxes, xywh]}",
        "{op: python_function, inputs: [boxes]}", "{op: coord_transform, inputs: [boxes]}"}},
      {"padded_objects", {"{op: pad_to_batch, inputs: [boxes]}"}},
      {"none",
       {"{op: one_hot, inputs: [label], num_classes: 3}",
        "{op: cast, inputs: [real], dtype: int32}", "{op: expression, formula: label > 1}",
        "{op: python_function, inputs: [label]}",
        "{op: resize, inputs: [mask], size: 8, interp_type: linear}",
        "{op: gaussian_blur, inputs: [mask], sigma: 1}", "{op: expression, formula: image * mask}",
        "{op: cat, inputs: [mask, image], axis: 2}", "{op: subscript, inputs: [boxes], index: '0'}",
        "{op: reductions.max, inputs: [boxes], axes: 0}",
        "{op: declare, inputs: [mask], meaning: none}"}}};
  for (const auto& [meaning, ops] : operators) {
    for (const std::string& op : ops) EXPECT_EQ(meaning_of(op), meaning) << op;
  }
}

TEST(Meaning, ContradictionsAndGuessesAreRefused) {
  EXPECT_THAT(refusal_of("{op: bb_flip, inputs: [boxes], ltrb: false}"),
              HasSubstr("'ltrb' is false, but its input is boxes_ltrb_ratio"));
  EXPECT_THAT(refusal_of("{op: bb_flip, inputs: [pixels]}"), HasSubstr("`ratio`"));
  EXPECT_THAT(refusal_of("{op: bb_flip, inputs: [scaled]}"), HasSubstr("give 'ltrb'"));
  EXPECT_THAT(refusal_of("{if: coin, then: boxes, else: xywh}"), HasSubstr("one format"));
  EXPECT_THAT(refusal_of("{op: declare, inputs: [image], meaning: boxes_ltrb}"),
              HasSubstr("needs shape [?, 4]"));
}

TEST(Meaning, StatisticsForAnotherRangeAreRefused) {
  const std::string start = "{op: crop_mirror_normalize, mean: 0.5, std: 0.25, ";
  EXPECT_THAT(refusal_of(start + "inputs: [image]}"), HasSubstr("multiply both by 255"));
  EXPECT_EQ(meaning_of(start + "inputs: [image], scale: 1}"), "none");
  EXPECT_EQ(meaning_of(start + "inputs: [mask]}"), "mask");
}

// Whatever the route, a checkerboard of 0 and 200 must not get a value in between.
TEST(Meaning, ReachesPartsOnNodesAndDebugMode) {
  const TestCluster cluster(1);
  const Graph inner = parse(
      "ops: {in: {op: feed, dtype: uint8, ndim: 2}, y: {op: resize, inputs: [in], size: 5}}\n"
      "outputs: {y: y}");
  const auto define = [&](GraphBuilder& graph) {
    const Edge mask =
        graph.add("external_source", {},
                  {{"dtype", "uint8"}, {"ndim", 2}, {"count", 1}, {"meaning", "mask"}}, {"in"});
    graph.output("cut", graph.add("resize", {mask}, {{"size", 5}}));
    graph.output("sent",
                 graph.add("run_graph", {mask},
                           {{"graph", serialize(inner)}, {"feeds", "in"}, {"fetches", "y"}}));
  };
  GraphBuilder builder(Registry::builtin().schemas());
  define(builder);
  const RunOptions options =
      cluster.with_nodes(feeding({Tensor::of<std::uint8_t>({2, 2}, {{0, 200, 200, 0}})}));
  const auto expect_masks = [](Pipeline pipeline) {
    const std::vector<StepResult> steps = drain(pipeline);
    for (const auto& [name, batch] : steps.at(0).outputs) {
      EXPECT_EQ(batch.spec.meaning, Meaning::mask) << name;
      EXPECT_THAT(numbers_of(batch[0]), Each(testing::AnyOf(0, 200))) << name;
    }
  };
  expect_masks(Pipeline(builder.build(1), options));
  expect_masks(Pipeline::debug(define, 1, 0, options));
}

}  // namespace
}  // namespace headrace::test

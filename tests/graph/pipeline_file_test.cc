#include <fmt/format.h>

#include "tests/support/support.h"

namespace headrace::test {
namespace {

std::string error_in(const std::string& yaml, const Settings& settings = {}) {
  return error_of([&] { make_plan(parse(yaml, settings), Registry::builtin().schemas()); });
}

std::string error_in_ops(const std::string& ops) {
  return error_in("ops:\n" + ops + "\noutputs: {out: a}");
}

TEST(PipelineFile, TakesOperatorsInAnyOrderWithConstantsAndSets) {
  const auto steps = run_all(parse(R"(
ops:
  both: {op: cast, inputs: [[on, list]], dtype: {per_set: [int8, float64]}}
  list: {op: copy, inputs: [[1.5, 2]]}
  on: {op: copy, inputs: 300}
outputs: {first: both.0, second: both.output.1, flag: true}
)"),
                             {.steps = 1});
  EXPECT_THAT(numbers_of(steps[0]["first"][0]), ElementsAre(127));
  EXPECT_THAT(numbers_of(steps[0]["second"][0]), ElementsAre(1.5, 2));
  EXPECT_EQ(steps[0]["flag"].spec.dtype, DType::boolean);
}

TEST(PipelineFile, ParametersTakeTheTypeOfTheirPlace) {
  const std::string yaml = R"(
params: {data: null, side: [4, 6], batch: 2, shuffle: no}
batch_size: ${batch}
ops:
  files: {op: readers.file, file_root: ${data}, file_list: "${data}/list.txt", random_shuffle: ${shuffle}}
  image: {op: decoders.image, inputs: [files.data]}
  small: {op: resize, inputs: [image], size: "${side}"}
outputs: {out: small}
)";
  for (const std::string data : {"007", "a: b # c", "[x", "null", "${batch}"}) {
    const Graph graph = parse(yaml, {{"data", data}, {"batch", "5"}, {"shuffle", "True"}});
    EXPECT_EQ(graph.vertices[0].arguments.at("file_root"), Value(data));
    EXPECT_EQ(graph.vertices[0].arguments.at("file_list"), Value(data + "/list.txt"));
    EXPECT_EQ(graph.vertices[0].arguments.at("random_shuffle"), Value(true));
    EXPECT_EQ(to_string(graph.vertices[2].arguments.at("size")), "[4, 6]");
    EXPECT_EQ(graph.batch_size, 5);
  }
  EXPECT_EQ(
      to_string(parse(yaml, {{"data", "d"}, {"side", "[1,2]"}}).vertices[2].arguments.at("size")),
      "[1, 2]");
  EXPECT_THAT(error_in(yaml), HasSubstr("p.yaml:2: parameter 'data' has no value"));
  EXPECT_THAT(error_in(yaml, {{"dta", "x"}}), HasSubstr("did you mean 'data'?"));
}

TEST(PipelineFile, IsTheSameWithAnyLineEndAndAByteOrderMark) {
  EXPECT_EQ(parse("# Old Mac\rops: {a: {op: random.normal}}\routputs: {out: 1}"),
            parse("# Unix\nops: {a: {op: random.normal}}\noutputs: {out: 1}"));
  EXPECT_EQ(
      parse("\xef\xbb\xbfops:\r\n\r\n  a:\r\n    op: random.uniform\r\noutputs:\r\n  out: a\r\n"),
      parse("ops:\n\n  a:\n    op: random.uniform\noutputs:\n  out: a"));
}

TEST(PipelineFile, ErrorsNameTheLine) {
  EXPECT_THAT(error_in_ops("  a: {op: flip, inputs: [bb]}\n  b: {op: random.uniform}"),
              AllOf(HasSubstr("p.yaml:2: a (flip)"), HasSubstr("did you mean 'b'?")));
  EXPECT_THAT(error_in_ops("  a: {op: copy, inputs: [b]}\n  b: {op: copy, inputs: [a]}"),
              HasSubstr("p.yaml:3: b (copy): is part of a cycle: a needs b needs a"));
  EXPECT_THAT(error_in_ops("  a: {op: random.normal, mean: {from: a}}"),
              HasSubstr("cycle: a needs a"));
  EXPECT_THAT(error_in_ops("  a:\n    op: random.normal\n    mean: 1\n    mean: 2"),
              HasSubstr("p.yaml:5: operator 'a': 'mean' is given twice"));
  EXPECT_THAT(error_in_ops("  a: {op: copy}\n  a: {op: copy}"),
              HasSubstr("p.yaml:3: ops: 'a' is given twice"));
  EXPECT_THAT(error_in_ops("  a: {inputs: [1]}"), HasSubstr("p.yaml:2: a: needs `op`"));
  EXPECT_THAT(error_in_ops("  a: {op: copy, input: [1]}"), HasSubstr("did you mean 'inputs'?"));
  EXPECT_THAT(error_in_ops("  a: {op: copy, inputs: [1], device: tpu}"),
              HasSubstr("cannot be 'tpu'"));
  EXPECT_THAT(error_in_ops("  a: {op: random.normal, mean: {form: a}}"), HasSubstr("{from: NAME}"));
  EXPECT_THAT(error_in_ops("  a: {op: random.normal, mean: ${m}}"),
              HasSubstr("'${m}' is not declared"));
  EXPECT_THAT(error_in_ops("  a: {op: readers.file, file_root: x}"),
              HasSubstr("choose from data, label"));
  EXPECT_THAT(error_in_ops("  a: {op: copy"), HasSubstr("not valid YAML"));
  EXPECT_THAT(error_in_ops("\ta: {op: copy}"), HasSubstr("tabs"));
  EXPECT_THAT(error_in("batchsize: 3"),
              HasSubstr("p.yaml:1: unknown key 'batchsize'; did you mean 'batch_size'?"));
  EXPECT_THAT(error_in("version: 2\nnovelty: 1"), HasSubstr("reads up to version 1"));
  EXPECT_THAT(error_in("ops: {a: {op: random.normal}}"), HasSubstr("has no 'outputs'"));
  EXPECT_THAT(error_in(" \n"), HasSubstr("is empty"));
  EXPECT_THAT(error_in(std::string("\xff\xfeo\0p\0", 6)), HasSubstr("UTF-16"));
}

TEST(PipelineFile, RefusesWhatIsPastItsLimits) {
  EXPECT_THAT(error_in("ops: " + std::string(100'000, '[')), HasSubstr("nested too deeply"));
  EXPECT_THAT(error_in_ops("  a: {op: copy, inputs: &loop [*loop]}"), HasSubstr("nested"));
  std::string ops = fmt::format("  a: {{op: random.uniform, values: &many [{}]}}\n",
                                fmt::join(std::vector(5000, 1), ","));
  for (int index = 0; index < 1000; ++index)
    ops += fmt::format("  n{}: {{op: random.uniform, values: *many}}\n", index);
  EXPECT_THAT(error_in_ops(ops), HasSubstr("expands to more than the limit"));
  EXPECT_THAT(error_in_ops("  a: {op: random.normal, shape: [1000000, 1000000]}"),
              HasSubstr("larger than the limit"));
}

TEST(PipelineFile, AnyEditGivesAPlanOrAGraphError) {
  const std::string original = R"(batch_size: 2
params: {side: 4}
ops:
  n: {op: constant, idata: [1], shape: [8, 8, 3], dtype: uint8}
  c: {op: random.coin_flip}
  r: {op: random_resized_crop, inputs: [[n, n]], size: ${side}, interp_type: {per_set: [cubic, nearest]}}
  f: {op: flip, inputs: [r.1], vertical: {from: c}}
outputs: {out: f, k: [1, 2]}
)";
  const std::string alphabet = "[]{}:,.-&*$!~\"' \n01nr";
  const Registry registry = Registry::builtin();
  int accepted = 0;
  for (int seed = 0; seed < 2000; ++seed) {
    RandomStream random({}, 0, seed);
    std::string yaml = original;
    yaml.replace(random.below(std::ssize(yaml)), random.below(4), random.below(2),
                 alphabet[random.below(std::ssize(alphabet))]);
    try {
      make_plan(parse(yaml, {}, registry), registry.schemas());
      ++accepted;
    } catch (const GraphError& error) {
      ASSERT_THAT(error.what(), HasSubstr("p.yaml")) << yaml;
    }
  }
  EXPECT_GT(accepted, 100);
  EXPECT_LT(accepted, 1500);
}

}  // namespace
}  // namespace headrace::test

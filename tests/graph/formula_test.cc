#include "graph/formula/formula.h"

#include "tests/support/support.h"

namespace headrace::test {
namespace {

std::string tidy(const std::string& text) { return to_string(parse_formula(text)); }

std::string random_formula(RandomStream& random, int depth) {
  const std::vector<std::string> leaves = {"$0", "$1", "2", "-3", "0.5", "-1e-7", "true"};
  const std::vector<std::string> symbols = {"+", "-",  "*", "/", "//", "%", "**",
                                            "<", "==", "&", "|", "^",  ">>"};
  if (depth == 0) return leaves[random.below(std::ssize(leaves))];
  std::string text = std::array{"(", "(", "-(", "~(", "abs(", "int8("}[random.below(6)];
  text.append("(")
      .append(random_formula(random, static_cast<int>(random.below(depth))))
      .append(")");
  text.append(symbols[random.below(std::ssize(symbols))]);
  return text.append("(").append(random_formula(random, depth - 1)).append("))");
}

bool is_same(const Term& first, const Term& second) {
  return first.operation == second.operation && first.input == second.input &&
         first.literal == second.literal && first.cast_to == second.cast_to &&
         std::ranges::equal(first.operands, second.operands, is_same);
}

TEST(Formula, HasPythonsPrecedence) {
  EXPECT_EQ(tidy("(1+(2*$0))-(3-4)"), "1 + 2 * $0 - (3 - 4)");
  EXPECT_EQ(parse_formula("-2 ** 2").operation, Operation::negate);
  EXPECT_EQ(parse_formula("2 ** 3 ** 4").operands[1].operation, Operation::power);
  EXPECT_EQ(parse_formula("$0 & 1 == 1").operation, Operation::equal);
}

TEST(Formula, PrintsWhatParsesToTheSameTerm) {
  for (int seed = 0; seed < 1000; ++seed) {
    RandomStream random({}, 0, seed);
    const Term term = parse_formula(random_formula(random, 4));
    ASSERT_TRUE(is_same(parse_formula(to_string(term)), term)) << to_string(term);
  }
}

TEST(Formula, ErrorsNameTheColumn) {
  const auto error = [](const std::string& text) { return error_of([&] { parse_formula(text); }); };
  EXPECT_THAT(error("1 + "), HasSubstr("column 5: expected a value"));
  EXPECT_THAT(error("sqr($0)"), HasSubstr("did you mean 'sqrt'?"));
  EXPECT_THAT(error("min($0)"), HasSubstr("takes 2 operands, not 1"));
  EXPECT_THAT(error("0 < $0 < 3"), HasSubstr("cannot be chained"));
  EXPECT_THAT(error("$0 and $1"), HasSubstr("use & or |"));
  EXPECT_THAT(error("99999999999999999999"), HasSubstr("does not fit"));
  EXPECT_THAT(error(std::string(100000, '(')), HasSubstr("limit of 1000 parts"));
}

TEST(Formula, CppOperatorsBecomeOnePass) {
  const SchemaSet schemas = Registry::builtin().schemas();
  GraphBuilder graph(schemas);
  const Call x = graph.add("readers.range", {}, {{"count", 4}});
  graph.output("out", graph.add("cast", {(x * 10 - 1) / 2 + -x}, {{"dtype", "uint8"}}));
  EXPECT_THAT(make_plan(graph.build(4), schemas).vertices, SizeIs(2));
  EXPECT_THAT(firsts(run_all(graph.build(4)), "out"), ElementsAre(0, 4, 8, 12));
}

TEST(Formula, RunsOnTheGpuIfAnyOperandIsThere) {
  const SchemaSet schemas = Registry::builtin().schemas();
  GraphBuilder graph(schemas);
  graph.output("out", graph.add("random.uniform") + graph.add("random.uniform").gpu());
  const BoundNode sum = make_plan(graph.build(4), schemas).vertices.back();
  EXPECT_EQ(sum.vertex.device, Device::gpu);
  EXPECT_THAT(sum.inputs, Each(::testing::Field(&TensorSpec::device, Device::gpu)));
}

TEST(Formula, AFileCanNameOperators) {
  const Graph graph = parse(R"(batch_size: 4
ops:
  y: {op: expression, formula: "max(x, 2) * z"}
  z: {op: expression, inputs: [x], formula: "$0 + 1"}
  x: {op: readers.range, count: 4}
outputs: {y: y})");
  EXPECT_THAT(firsts(run_all(graph), "y"), ElementsAre(2, 4, 6, 12));
}

TEST(Formula, IntegerDivisionByZeroBlamesTheSample) {
  const Graph graph = parse(R"(batch_size: 4
ops:
  x: {op: readers.range, count: 4}
  y: {op: expression, formula: 6 // (x - 2)}
  z: {op: expression, formula: "y + 1"}
outputs: {z: z})");
  EXPECT_THAT(error_of<SampleError>([&] { run_all(graph); }),
              AllOf(HasSubstr("p.yaml:4: y (expression): sample 2"), HasSubstr("zero")));
  EXPECT_THAT(firsts(run_all(graph, {.on_error = OnError::skip}), "z"), ElementsAre(-2, -5, 7));
}

}  // namespace
}  // namespace headrace::test

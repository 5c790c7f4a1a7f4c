#include <mutex>

#include "tests/support/support.h"

namespace headrace::test {
namespace {

class Conditional : public ::testing::Test {
 protected:
  Numbers values(const Operand& result) {
    graph.output("out", result);
    return firsts(run_all(graph.build(4), {}, registry), "out");
  }

  std::string build_error(const std::function<Operand()>& then,
                          const std::function<Operand()>& otherwise) {
    return error_of([&] {
      const std::string name = graph.automatic_name("conditional.merge");
      graph.output(name, graph.cond(x > 100, then, otherwise));
      Graph built = graph.build(4);
      built.outputs = {built.outputs.back()};
      make_plan(built, registry.schemas());
    });
  }

  std::mutex mutex;
  Numbers probed;
  Registry registry = registry_with_probe([this](SampleContext& sample) {
    const std::scoped_lock lock(mutex);
    probed.push_back(sample.input(0).number(0));
  });
  GraphBuilder graph{registry.schemas()};
  Edge x = graph.add("readers.range", {}, {{"count", 4}});
};

TEST_F(Conditional, EachBranchComputesOnlyItsOwnSamples) {
  const Edge result = graph.cond(
      x > 1, [&] { return graph.add("probe", {x}) * 10; }, [&] { return -x; });
  EXPECT_THAT(values(result), ElementsAre(0, -1, 20, 30));
  EXPECT_THAT(probed, ::testing::UnorderedElementsAre(2, 3));
}

TEST_F(Conditional, AnOperatorWithoutInputsIsScopedAndDrawsAsItWouldOutside) {
  const auto draw = [&] {
    return graph.add("probe", {graph.add("random.uniform", {}, {{"seed", 5}})});
  };
  graph.output("all", graph.add("random.uniform", {}, {{"seed", 5}}));
  graph.output("some", graph.cond(x > 1, draw, [] { return 9.0; }));
  const auto steps = run_all(graph.build(4), {}, registry);
  const Numbers all = firsts(steps, "all");
  EXPECT_THAT(firsts(steps, "some"), ElementsAre(9, 9, all[2], all[3]));
  EXPECT_THAT(probed, SizeIs(2));
}

TEST_F(Conditional, NestsToTheLimitAndSplitsEachSourceOnce) {
  const std::function<Operand(int)> nest = [&](int depth) -> Operand {
    if (depth == 0) return x + x;
    return graph.cond(
        x, [&] { return nest(depth - 1); }, [&] { return x - 1; });
  };
  EXPECT_THAT(values(nest(200)), ElementsAre(-1, 2, 4, 6));
  EXPECT_EQ(std::ranges::count(graph.build(4).vertices, "conditional.split", &Vertex::op), 200);
  EXPECT_THAT(error_of([&] { nest(201); }), HasSubstr("limit of 200"));
}

TEST_F(Conditional, AndAndOrAreLazy) {
  graph.output("or", graph.logical_or(x > 1, [&] { return graph.add("probe", {x}); }));
  const Edge both = graph.logical_and(x, [&] { return 6 % x == 0; });
  EXPECT_THAT(values(both), ElementsAre(0, 1, 1, 1));
  EXPECT_THAT(probed, ::testing::UnorderedElementsAre(0, 1));
}

TEST_F(Conditional, BranchesThatDisagreeAreRefusedEvenIfOneIsEmpty) {
  const auto tensor = [&](const char* layout) {
    return graph.add("constant", {}, {{"idata", {1, 2}}, {"layout", layout}});
  };
  EXPECT_THAT(build_error([] { return 1; }, [] { return 1.0; }), HasSubstr("differ in dtype"));
  EXPECT_THAT(build_error([] { return 1; }, [&] { return tensor(""); }),
              HasSubstr("differ in rank"));
  EXPECT_THAT(build_error([&] { return tensor("A"); }, [&] { return tensor(""); }),
              HasSubstr("differ in layout"));
  EXPECT_THAT(build_error([&] { return x.gpu(); }, [&] { return x; }),
              HasSubstr("differ in device"));
  EXPECT_THAT(build_error(
                  [&] {
                    return graph.add("readers.range", {}, {{"count", 4}});
                  },
                  [&] { return x; }),
              AllOf(HasSubstr("conditional_test.cc"), HasSubstr("cannot be in a branch")));
}

TEST_F(Conditional, AValueCannotLeakFromItsBranch) {
  Edge inner;
  graph.cond(
      x, [&] { return inner = x + 1; }, [&] { return x; });
  EXPECT_THAT(error_of([&] { graph.output("out", inner); }), HasSubstr("was made in a branch"));
}

TEST_F(Conditional, AHandWrittenMergeWithAnotherPredicateIsAnError) {
  const Call sides = graph.add("conditional.split", {x, x > 1});
  EXPECT_THAT(error_of<Error>([&] {
                values(graph.add("conditional.merge", {sides[0], sides[1], x > 0}));
              }),
              AllOf(HasSubstr("conditional.merge"), HasSubstr("sample 1")));
}

TEST(ConditionalFile, HasShortAndLongBranchesAndSurvivesSerializing) {
  const Graph graph = parse(R"(batch_size: 3
ops:
  both:
    if: x > 0
    then:
      ops:
        inner: {if: x > 2, then: 300, else: 200}
        copied: {op: copy, inputs: [tens]}
      result: {level: inner, scaled: copied}
    else:
      result: {scaled: x, level: 100}
  tens: {if: x > 1, then: x * 10, else: x}
  x: {op: readers.range, count: 4}
outputs: {level: both.level, scaled: both.scaled})");
  const auto steps = run_all(deserialize(serialize(graph)));
  EXPECT_THAT(firsts(steps, "level"), ElementsAre(100, 200, 200, 300));
  EXPECT_THAT(firsts(steps, "scaled"), ElementsAre(0, 1, 20, 30));
}

TEST(ConditionalFile, ErrorsNameTheLine) {
  const auto error = [](const std::string& ops) {
    return error_of(
        [&] { plan_of("outputs: {y: y}\nops:\n  x: {op: readers.range, count: 4}\n" + ops); });
  };
  EXPECT_THAT(error("  y: {if: x, then: x}"),
              AllOf(HasSubstr("p.yaml:4"), HasSubstr("needs `else`")));
  EXPECT_THAT(error("  y: {if: x, then: x, els: x}"), HasSubstr("did you mean 'else'?"));
  EXPECT_THAT(error("  y: {if: y, then: x, else: x}"), HasSubstr("cycle"));
  EXPECT_THAT(error("  y: {if: [1], then: x, else: x}"), HasSubstr("must be a scalar"));
  EXPECT_THAT(error("  y: {if: x, then: {ops: {z: {op: copy, inputs: x}}, result: z}, else: z}"),
              HasSubstr("'z' is in a branch of 'y'"));
}

}  // namespace
}  // namespace headrace::test

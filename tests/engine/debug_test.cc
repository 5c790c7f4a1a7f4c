#include "tests/gpu/gpu_support.h"
#include "tests/support/random_graphs.h"
#include "tests/support/test_cluster.h"

namespace headrace::test {
namespace {

TEST(Debug, RandomProgramsGiveOneDigestInEveryMode) {
  const TestCluster cluster(2);
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    GraphBuilder builder(Registry::builtin().schemas());
    add_random_program(builder, seed);
    const Graph graph = builder.build(1 + seed % 6, seed);
    RunOptions options = random_program_options(seed);
    const std::string expected = digest_of(graph, options);
    const auto define = [&](DebugGraph& step) { add_random_program(step, seed); };
    ASSERT_EQ(digest_of(Pipeline::debug(define, 4, seed, options)), expected);
    ASSERT_EQ(digest_of(graph, cluster.with_nodes(options)), expected);
    options.optimize = false;
    ASSERT_EQ(digest_of(graph, options), expected);
  }
}

TEST(Debug, ShowsEachNodesDataAndCallsOncePerStep) {
  std::vector<Numbers> seen;
  const auto define = [&](DebugGraph& graph) {
    const Edge x = graph.add("readers.range", {}, {{"count", 5}});
    const auto then = [&] {
      Edge tens = x * 10;
      seen.emplace_back();
      for (const Sample& sample : graph.data(tens).samples)
        seen.back().push_back(sample.tensor.number(0));
      return tens;
    };
    graph.output("out", graph.cond(x > 2, then, [&] { return x + 0; }));
  };
  Pipeline pipeline = Pipeline::debug(define, 2);
  EXPECT_THAT(firsts(drain(pipeline), "out"), ElementsAre(0, 1, 2, 30, 40));
  EXPECT_THAT(seen, ElementsAre(IsEmpty(), ElementsAre(30), ElementsAre(40)));
}

TEST(Debug, SharesCheckpointsWithGraphMode) {
  const auto define = [](GraphBuilder& graph) {
    graph.output("out",
                 graph.add("readers.range", {}, {{"count", 9}, {"random_shuffle", true}}) * 2 + 1);
  };
  GraphBuilder builder(Registry::builtin().schemas());
  define(builder);
  Pipeline first(builder.build(2, 7));
  first.next();
  Pipeline second = Pipeline::debug(define, 3, 7, {.resume_from = first.checkpoint()});
  EXPECT_EQ(firsts(drain(second), "out"), firsts(drain(first), "out"));
}

TEST(Debug, RunsAGraphOnANode) {
  const TestCluster cluster(1);
  const Graph inner = parse(
      "ops: {in: {op: feed, dtype: int64, ndim: 0}, y: {op: expression, formula: in + "
      "5}}\noutputs: {y: y}");
  const auto define = [&](DebugGraph& graph) {
    const Edge x = graph.add("readers.range", {}, {{"count", 3}});
    graph.output("out",
                 graph.add("run_graph", {x},
                           {{"graph", serialize(inner)}, {"feeds", "in"}, {"fetches", "y"}}));
  };
  Pipeline pipeline = Pipeline::debug(define, 2, 0, cluster.with_nodes());
  EXPECT_THAT(firsts(drain(pipeline), "out"), ElementsAre(5, 6, 7));
}

// The other checks of a call are tested from Python.
TEST(Debug, HoldsDevices) {
  const RunOptions options = on(std::make_shared<SimulatedGpu>(SimulatedGpu::Options()), {});
  int step = 0;
  const auto moves_later = [&](DebugGraph& graph) {
    const Edge x = graph.add("readers.range", {}, {{"count", 4}});
    graph.output("out", graph.add("copy", {step++ == 0 ? x : x.gpu()}));
  };
  EXPECT_THAT(error_of([&] { digest_of(Pipeline::debug(moves_later, 2, 0, options)); }),
              AllOf(HasSubstr("debug_test.cc"), HasSubstr("copy_0"),
                    HasSubstr("the device of input 0 was cpu in the first step, and is now gpu")));
  const auto reads_the_gpu = [](DebugGraph& graph) {
    graph.add("copy", {graph.add("random.uniform").gpu()}, {}, {.device = Device::cpu});
  };
  EXPECT_THAT(error_of([&] { Pipeline::debug(reads_the_gpu, 2, 0, options); }),
              HasSubstr("input 0 must be on the cpu"));
}

}  // namespace
}  // namespace headrace::test

#include <atomic>

#include "engine/job/order_seed.h"
#include "graph/serialize.h"
#include "tests/support/test_cluster.h"

namespace headrace::test {
namespace {

constexpr const char* kShuffled = R"(batch_size: 4
ops:
  ids: {op: readers.range, count: 23, random_shuffle: true}
  noise: {op: random.uniform}
outputs: {id: ids, noise: noise})";

std::vector<StepResult> rest_of_epoch(Pipeline& pipeline) {
  std::vector<StepResult> steps;
  const std::int64_t epoch = pipeline.checkpoint().position.epoch;
  while (std::optional<StepResult> step = pipeline.next_until(epoch))
    steps.push_back(*std::move(step));
  return steps;
}

TEST(Seek, GoesOnAsANewPipelineWouldHereAndOnNodes) {
  const TestCluster cluster(2);
  const Graph graph = parse(kShuffled);
  const Numbers expected = firsts(run_all(graph, {.epochs = 3}), "noise");
  for (const RunOptions& options : {RunOptions{.epochs = 3}, cluster.with_nodes({.epochs = 3})}) {
    Pipeline pipeline(graph, options);
    std::vector<Checkpoint> visited = {pipeline.checkpoint()};
    RandomStream random({}, 0, 0);
    for (int move = 0; move < 300; ++move) {
      const Checkpoint target = visited[random.below(std::ssize(visited))];
      move % 3 == 0 ? pipeline.seek(random.below(4)) : pipeline.seek(target);
      for (std::int64_t steps = random.below(8); steps > 0; --steps) {
        const auto [epoch, consumed] = pipeline.checkpoint().position;
        const std::optional<StepResult> step = pipeline.next();
        ASSERT_EQ(step.has_value(), epoch < 3);
        if (!step) break;
        const auto first = expected.begin() + epoch * 23 + consumed;
        ASSERT_EQ(firsts({*step}, "noise"), Numbers(first, first + step->valid_count));
        visited.push_back(pipeline.checkpoint());
      }
    }
  }
}

TEST(Seek, ListsNothingAgain) {
  const TemporaryFolder folder;
  folder.write("a.jpg", "a");
  Pipeline pipeline(parse("ops: {f: {op: readers.file, file_root: " + folder.path().string() +
                          "}}\noutputs: {data: f.data}"));
  folder.write("b.jpg", "b");
  pipeline.seek(0);
  EXPECT_THAT(firsts(drain(pipeline), "data"), ElementsAre('a'));
}

TEST(Seek, GoesOnAfterAMachinesFaultWhichNoPolicyPassesOver) {
  std::atomic<bool> is_sick = true;
  const Registry registry = registry_with_probe([&](SampleContext& sample) {
    if (is_sick && sample.sample_id() == 3) throw MachineError("the mount is gone");
  });
  const Graph graph = parse(R"(batch_size: 2
ops: {ids: {op: readers.range, count: 6}, out: {op: probe, inputs: [ids]}}
outputs: {out: out})",
                            {}, registry);
  for (const OnError policy : {OnError::fail, OnError::skip, OnError::replace}) {
    is_sick = true;
    Pipeline pipeline(graph, {.on_error = policy}, registry);
    EXPECT_THAT(error_of<MachineError>([&] { drain(pipeline); }), HasSubstr("the mount is gone"));
    is_sick = false;
    pipeline.seek(pipeline.checkpoint());
    EXPECT_THAT(firsts(drain(pipeline), "out"), ElementsAre(2, 3, 4, 5));
    EXPECT_EQ(pipeline.passed_over_count(), 0);
  }
}

TEST(Seek, StaysWhereItWasIfItIsRefused) {
  Graph graph = parse(kShuffled);
  Pipeline pipeline(graph);
  pipeline.next();
  graph.seed = 5;
  EXPECT_THAT(error_of<CheckpointError>([&] { pipeline.seek(Pipeline(graph).checkpoint()); }),
              HasSubstr("the seed changed"));
  EXPECT_THAT(error_of([&] { pipeline.seek(-1); }), HasSubstr("must be from 0"));
  EXPECT_THAT(firsts(drain(pipeline), "id"), SizeIs(19));
}

TEST(Seek, WorksInDebugModeAfterTheFunctionThrew) {
  bool throws = false;
  const auto define = [&](DebugGraph& graph) {
    if (throws) throw Error("interrupted");
    graph.output("out", graph.add("readers.range", {}, {{"count", 5}}));
  };
  Pipeline pipeline = Pipeline::debug(define, 2);
  pipeline.next();
  throws = true;
  EXPECT_EQ(error_of<Error>([&] { pipeline.next(); }), "interrupted");
  throws = false;
  pipeline.seek(pipeline.checkpoint());
  EXPECT_THAT(firsts(drain(pipeline), "out"), ElementsAre(2, 3, 4));
}

TEST(Pipeline, CanWaitForEachEpochToBeAskedFor) {
  std::atomic<std::int64_t> version = 0;
  RunOptions options{.epochs = 20, .waits_for_each_epoch = true};
  options.resources.external_sources["in"] = [&](SampleKey) {
    return Tensor::of<std::int64_t>({}, std::vector{version.load()});
  };
  Pipeline pipeline(
      parse(
          "ops: {in: {op: external_source, dtype: int64, shape: [], count: 3}}\noutputs: {v: in}"),
      options);
  for (int epoch = 0; epoch < 20; ++epoch) {
    version = epoch + 1;
    EXPECT_EQ(firsts(rest_of_epoch(pipeline), "v"), Numbers(3, epoch + 1));
  }
}

// An epoch draws 12 of 30 files, so both the shuffle and the reader's own draws need the seed.
class OrderSeed : public ::testing::Test {
 protected:
  OrderSeed() {
    for (char file = 0; file < 30; ++file)
      folder.write(std::to_string(100 + file) + ".jpg", std::string(1, file));
    cluster.add({.data_roots = {folder.path()}});
  }

  void define(GraphBuilder& graph) const {
    graph.output("file", graph.add("readers.file", {},
                                   {{"file_root", folder.path().string()},
                                    {"samples_per_epoch", 12},
                                    {"random_shuffle", true}})["data"]);
    graph.output("noise", graph.add("random.uniform"));
  }

  Graph graph(std::uint64_t seed) const {
    GraphBuilder builder(Registry::builtin().schemas());
    define(builder);
    return builder.build(3, seed);
  }

  TemporaryFolder folder;
  TestCluster cluster;
};

TEST_F(OrderSeed, GivesAnotherSeedsOrderAndKeepsTheOtherDraws) {
  const auto leader = run_all(graph(12), {.epochs = 2});
  const auto alone = run_all(graph(13), {.epochs = 2});
  ASSERT_NE(firsts(leader, "file"), firsts(alone, "file"));
  const RunOptions options{.epochs = 2,
                           .order_seed = own_order_seed(graph(12), Registry::builtin().schemas())};
  Pipeline debug = Pipeline::debug([&](DebugGraph& step) { define(step); }, 3, 13, options);
  for (const auto& steps : {run_all(graph(13), options),
                            run_all(graph(13), cluster.with_nodes(options)), drain(debug)}) {
    EXPECT_EQ(firsts(steps, "file"), firsts(leader, "file"));
    EXPECT_THAT(firsts(steps, "noise"),
                ::testing::UnorderedElementsAreArray(firsts(alone, "noise")));
  }
}

TEST_F(OrderSeed, ReachesAReaderInAGraphWithin) {
  GraphBuilder builder(Registry::builtin().schemas());
  builder.output(
      "file", builder.add("run_graph", {}, {{"graph", serialize(graph(0))}, {"fetches", "file"}}));
  EXPECT_EQ(firsts(run_all(builder.build(3, 13), cluster.with_nodes({.order_seed = 12})), "file"),
            firsts(run_all(graph(12)), "file"));
}

TEST_F(OrderSeed, LetsRanksShareACheckpoint) {
  Pipeline leader(graph(12));
  Pipeline follower(graph(13), {.order_seed = 12});
  leader.next();
  follower.next();
  EXPECT_EQ(follower.checkpoint(), leader.checkpoint());
  EXPECT_EQ(
      firsts(run_all(graph(14), {.resume_from = follower.checkpoint(), .order_seed = 12}), "file"),
      firsts(drain(leader), "file"));
  EXPECT_THAT(error_of<CheckpointError>([&] {
                run_all(graph(14), {.resume_from = follower.checkpoint(), .order_seed = 15});
              }),
              HasSubstr("the seed changed"));
}

}  // namespace
}  // namespace headrace::test

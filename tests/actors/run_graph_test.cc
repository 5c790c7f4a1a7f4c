#include <thread>

#include "graph/serialize.h"
#include "tests/support/test_cluster.h"

namespace headrace::test {
namespace {

using Cause = net::Refusal::Cause;

constexpr const char* kTwoFeeds = R"(ops:
  a: {op: feed, dtype: int32, ndim: 0}
  b: {op: feed, dtype: int32, ndim: 0}
  real: {op: cast, inputs: [a], dtype: float32}
  same: {op: copy, inputs: [b]}
outputs: {x: real, y: same})";

template <typename T>
Batch scalar(T value) {
  return {{dtype_of<T>()}, {{Tensor::of<T>({}, std::vector{value})}}};
}

net::Run step_of(std::uint64_t handle, int id) {
  return {handle, id, 0, {id}, {{"b", scalar(-id)}, {"a", scalar(id)}}, {"y", "x"}};
}

std::string refusal_of(net::NodeClient& client, net::Run step, Cause cause) {
  try {
    client.run(std::move(step)).get();
  } catch (const net::RefusalError& error) {
    EXPECT_EQ(error.cause(), cause) << error.what();
    return error.what();
  }
  return "not refused";
}

TEST(RunGraph, ManyStepsRunAtOnceAndMatchByName) {
  const TestCluster cluster(1);
  net::NodeClient client = cluster.client();
  const std::uint64_t handle = client.register_graph(parse(kTwoFeeds)).handle;
  std::vector<std::future<net::Result>> answers(100);
  for (int id = 0; id < 100; ++id) answers[id] = client.run(step_of(handle, id));
  for (int id = 100; id-- > 0;) {
    const net::Result result = answers[id].get();
    EXPECT_EQ(result.step_id, id);
    ASSERT_THAT(result.fetches, SizeIs(2));
    for (const auto& [name, batch] : result.fetches)
      EXPECT_EQ(batch[0].number(0), name == "x" ? id : -id);
  }
}

TEST(RunGraph, EachMistakeHasItsOwnErrorAndLeavesTheHandleGood) {
  const TestCluster cluster(1);
  net::NodeClient client = cluster.client();
  const std::uint64_t handle = client.register_graph(parse(kTwoFeeds)).handle;
  const auto after = [&](void (*spoil)(net::Run&), Cause cause) {
    net::Run step = step_of(handle, 1);
    spoil(step);
    return refusal_of(client, step, cause);
  };
  EXPECT_THAT(after([](net::Run& step) { step.feeds.pop_back(); }, Cause::feed_count),
              HasSubstr("feed count is 1, but the graph's is 2"));
  EXPECT_THAT(after([](net::Run& step) { step.fetches.clear(); }, Cause::fetch_count),
              HasSubstr("fetch count is 0"));
  EXPECT_THAT(after([](net::Run& step) { step.feeds[0].name = "c"; }, Cause::unknown_name),
              HasSubstr("no feed 'c'"));
  EXPECT_THAT(after([](net::Run& step) { step.fetches[0] = "z"; }, Cause::unknown_name),
              HasSubstr("no fetch 'z'"));
  EXPECT_THAT(after([](net::Run& step) { step.fetches[0] = "x"; }, Cause::repeated_name),
              HasSubstr("fetch 'x' is named twice"));
  EXPECT_THAT(after([](net::Run& step) { step.feeds[0].batch = scalar(1.0); }, Cause::wrong_type),
              HasSubstr("feed 'b' must be int32[], not float64[]"));
  EXPECT_THAT(after([](net::Run& step) { step.sample_ids = {-1}; }, Cause::bad_request),
              HasSubstr("no sample -1"));
  EXPECT_EQ(client.run(step_of(handle, 5)).get().step_id, 5);

  net::NodeClient stranger = cluster.client();
  EXPECT_THAT(refusal_of(stranger, step_of(handle, 1), Cause::stale_handle), HasSubstr("stale"));
  client.release(handle);
  EXPECT_THAT(refusal_of(client, step_of(handle, 1), Cause::stale_handle), HasSubstr("stale"));
}

TEST(RunGraph, AFailureNamesTheNodeAndTheLine) {
  const Registry registry =
      registry_with_probe([](SampleContext&) { throw std::runtime_error("out of ink"); });
  const Graph graph = parse(R"(ops:
  ids: {op: readers.range, count: 4}
  pen: {op: probe, inputs: [ids]}
outputs: {x: pen})",
                            {}, registry);
  TestCluster cluster;
  const std::string node = cluster.add({}, registry).address().text();
  net::NodeClient client = cluster.client();
  const std::uint64_t handle = client.register_graph(graph).handle;
  EXPECT_THAT(refusal_of(client, {handle, 0, 0, {1}, {}, {"x"}}, Cause::operator_failed),
              AllOf(HasSubstr(node), HasSubstr("p.yaml:3: pen (probe)"), HasSubstr("out of ink")));

  cluster.add();
  EXPECT_THAT(error_of<net::RefusalError>([&] { cluster.client(1).register_graph(graph); }),
              HasSubstr("probe"));
}

TEST(RunGraph, ANodeFreesAllThatAVanishedClientHeld) {
  TestCluster cluster(1);
  const Graph graph = parse(R"(ops:
  big: {op: random.uniform, shape: [100000]}
  slow: {op: delay, inputs: [big], ms: 20}
outputs: {x: slow})");
  {
    net::NodeClient client = cluster.client();
    const std::uint64_t handle = client.register_graph(graph).handle;
    std::future<net::Result> first = client.run({handle, 0, 0, {0}, {}, {"x"}});
    for (int id = 1; id < 200; ++id) client.run({handle, id, 0, {id}, {}, {"x"}});
    first.get();
    EXPECT_EQ(client.status().graphs, 1);
    EXPECT_GT(client.status().steps_running, 0);
  }
  while (cluster[0].status().bytes_in_use > 0 || cluster[0].status().graphs > 0)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_EQ(cluster[0].status().steps_running, 0);
  EXPECT_LT(cluster[0].status().samples_total, 200);
}

TEST(RunGraph, IsAnOperatorInFilesAndInCpp) {
  const TestCluster cluster(2);
  const TemporaryFolder folder;
  folder.write("inner.yaml", kTwoFeeds);
  const SchemaSet schemas = Registry::builtin().schemas();
  const Graph from_file = load_pipeline(folder.write("outer.yaml", R"(batch_size: 2
ops:
  ids: {op: readers.range, count: 5}
  id: {op: cast, inputs: [ids], dtype: int32, place: local}
  far: {op: run_graph, graph: inner.yaml, inputs: [7, id], feeds: [b, a], fetches: [y, x]}
outputs: {x: far.x, y: far.y})"),
                                        schemas);
  const std::vector<StepResult> steps = run_all(from_file, cluster.with_nodes());
  EXPECT_THAT(firsts(steps, "x"), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(firsts(steps, "y"), ElementsAre(7, 7, 7, 7, 7));
  EXPECT_THAT(error_of([&] { run_all(from_file); }), HasSubstr("needs nodes to run on"));

  GraphBuilder builder(schemas);
  const Op far("run_graph",
               {{"graph", serialize(parse(kTwoFeeds))}, {"feeds", {"a", "b"}}, {"fetches", {"x"}}});
  builder.output("x", builder.add(far, {3, 4}));
  EXPECT_THAT(firsts(run_all(builder.build(2), cluster.with_nodes({.steps = 1})), "x"),
              ElementsAre(3, 3));
  builder.output("wrong", builder.add(far, {3.5, 4}));
  EXPECT_THAT(error_of([&] { make_plan(builder.build(2), schemas); }),
              HasSubstr("feed 'a' must be int32[], but its input is float32[]"));
}

}  // namespace
}  // namespace headrace::test

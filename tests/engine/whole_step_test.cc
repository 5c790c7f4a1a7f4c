// Steps under every policy, for every kind of source and any number of ranks: each is whole, and
// all ranks take as many.

#include <fmt/format.h>

#include <numeric>
#include <set>

#include "graph/serialize.h"
#include "tests/support/test_cluster.h"

namespace headrace::test {
namespace {

// Gives each sample the sum of its batch.
class Total final : public StepOperator {
 public:
  void run_step(const StepContext& step, StepDone done) const override {
    std::int64_t total = 0;
    for (const std::size_t place : step.sound_places())
      total += step.input(0)[place].values<std::int64_t>()[0];
    const auto store = [total](SampleContext& sample) {
      sample.allocate_output(0, {}).mutable_values<std::int64_t>()[0] = total;
    };
    step.for_each_sample(store, std::move(done));
  }
};

// Its `probe` refuses the samples in `bad`.
Registry registry_with_total(const std::set<std::int64_t>& bad) {
  Registry registry = registry_with_probe([bad](SampleContext& sample) {
    if (bad.contains(sample.sample_id())) throw SampleError("rotten");
  });
  registry.add<Total>({.name = "total",
                       .doc = "Sums a batch.",
                       .min_inputs = 1,
                       .max_inputs = 1,
                       .reach = Reach::nodes,
                       .mixes_batch = true,
                       .infer = [](const BoundNode& node) { return node.inputs; }});
  return registry;
}

void expect_whole(const std::vector<StepResult>& steps) {
  for (const StepResult& step : steps) {
    const auto total = std::accumulate(step.sample_ids.begin(), step.sample_ids.end(), 0.0);
    ASSERT_GT(step.size(), 0U);
    ASSERT_EQ(step["total"].size(), step.size());
    for (std::size_t index = 0; index < step.size(); ++index) {
      EXPECT_EQ(step["total"][index].number(0), total);
      EXPECT_EQ(step["id"][index].number(0), step.sample_ids[index]);
    }
  }
}

// A stream that can only go forward, one sample at a time, and fills the same memory for each.
ExternalSource counting_stream(std::int64_t length) {
  return [length, next = std::optional<SampleKey>(),
          value = Tensor::zeros(DType::int64, {})](SampleKey key) mutable -> std::optional<Tensor> {
    if (next && key.epoch <= next->epoch) {
      EXPECT_EQ(std::pair(key.epoch, key.sample_id), std::pair(next->epoch, next->sample_id));
      EXPECT_LE(key.sample_id, length);
    }
    next = {key.epoch, key.sample_id + 1};
    if (key.sample_id >= length) return std::nullopt;
    value.mutable_values<std::int64_t>()[0] = key.sample_id;
    return value;
  };
}

struct RandomJob {
  explicit RandomJob(int seed) : random({}, 0, seed) {
    options.shard.world = 1 + random.below(4);
    options.last_batch = static_cast<LastBatch>(random.below(3));
    options.on_error = is_stream || random.below(2) == 0 ? OnError::skip : OnError::replace;
    // No rank of a stream may lose a whole step.
    const bool is_fragile = is_stream && options.shard.world > 1;
    for (std::int64_t count = random.below(6); count > 0 && !is_fragile; --count)
      bad.insert(random.below(length));
    if (is_fragile && batch_size > 1) bad.insert(0);
  }

  // The bad sample shows before, beside or after the operator that mixes.
  void define(GraphBuilder& graph) const {
    const Edge id = is_stream ? graph.add("external_source", {}, {{"dtype", "int64"}, {"ndim", 0}})
                              : graph.add("readers.range", {}, {{"count", length}});
    const Edge total = graph.add("total", {probe_place == 0 ? graph.add("probe", {id}) : id});
    graph.output("id", probe_place == 1 ? graph.add("probe", {id}) : id);
    graph.output("total", probe_place == 2 ? graph.add("probe", {total}) : total);
  }

  Pipeline open(std::int64_t rank, bool is_debug) const {
    RunOptions own = options;
    own.shard.rank = rank;
    own.resources.external_sources["external_source_0"] = counting_stream(length);
    const Registry registry = registry_with_total(bad);
    if (is_debug)
      return Pipeline::debug([this](DebugGraph& step) { define(step); }, batch_size, 0, own,
                             registry);
    GraphBuilder builder(registry.schemas());
    define(builder);
    return Pipeline(builder.build(batch_size), own, registry);
  }

  RandomStream random;
  bool is_stream = random.below(2) == 0;
  std::int64_t batch_size = 1 + random.below(4);
  // At batch size 1, `partial` needs a size that the ranks divide.
  std::int64_t length = batch_size == 1 && !is_stream ? 24 : 20 + random.below(12);
  std::int64_t probe_place = random.below(3);
  std::set<std::int64_t> bad;
  RunOptions options{.epochs = 2, .threads = 2};
};

// The samples of the second epoch that stand for themselves, on all ranks together.
std::multiset<std::int64_t> own_samples(const std::vector<std::vector<StepResult>>& ranks) {
  std::multiset<std::int64_t> ids;
  for (const std::vector<StepResult>& steps : ranks) {
    for (const StepResult& step : steps) {
      for (std::size_t index = 0; step.epoch == 1 && step.is_valid(index); ++index) {
        if (std::ranges::count(step.replacements, index) == 0) ids.insert(step.sample_ids[index]);
      }
    }
  }
  return ids;
}

TEST(WholeStep, RanksTakeEqualAndWholeStepsThatCoverTheEpoch) {
  for (int seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const RandomJob job(seed);
    const std::int64_t world = job.options.shard.world;
    std::vector<std::vector<StepResult>> ranks;
    for (std::int64_t rank = 0; rank < world; ++rank) {
      Pipeline pipeline = job.open(rank, (seed + rank) % 3 == 0);
      expect_whole(ranks.emplace_back(drain(pipeline)));
      ASSERT_EQ(ranks.back().size(), ranks.front().size());
    }
    const bool drops = job.options.last_batch == LastBatch::drop;
    std::multiset<std::int64_t> expected;
    for (std::int64_t id = 0; id < job.length - (drops ? job.length % (job.batch_size * world) : 0);
         ++id) {
      if (!job.bad.contains(id)) expected.insert(id);
    }
    ASSERT_EQ(own_samples(ranks), expected);
  }
}

TEST(WholeStep, EveryCheckpointResumesTheSameSteps) {
  for (int seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    RandomJob job(seed);
    const std::int64_t rank = job.random.below(job.options.shard.world);
    Pipeline first = job.open(rank, false);
    for (std::int64_t steps = job.random.below(9); steps > 0; --steps) first.next_until(0);
    job.options.resume_from = first.checkpoint();
    Pipeline second = job.open(rank, seed % 3 == 0);
    ASSERT_EQ(firsts(drain(second), "total"), firsts(drain(first), "total"));
  }
}

TEST(WholeStep, AnOperatorInAGraphOnANodeSeesIt) {
  const Registry registry = registry_with_total({1, 6});
  TestCluster cluster;
  cluster.add({}, registry);
  const Graph inner = parse(
      "ops: {in: {op: feed, dtype: int64, ndim: 0}, y: {op: total, inputs: [in]}}\noutputs: {y: y}",
      {}, registry);
  GraphBuilder builder(registry.schemas());
  const Edge id = builder.add("readers.range", {}, {{"count", 8}});
  builder.output("id", builder.add("probe", {id}));
  builder.output("total",
                 builder.add("run_graph", {id},
                             {{"graph", serialize(inner)}, {"feeds", "in"}, {"fetches", "y"}}));
  const Graph graph = builder.build(4);
  for (const OnError policy : {OnError::skip, OnError::replace}) {
    const auto steps = run_all(graph, cluster.with_nodes({.on_error = policy}), registry);
    EXPECT_THAT(steps, SizeIs(2));
    expect_whole(steps);
  }
}

TEST(WholeStep, AProgramThatMixesInDebugModeSeesIt) {
  const auto define = [](DebugGraph& graph) {
    const Edge id = graph.add("readers.range", {}, {{"count", 8}});
    const Batch ids = graph.data(id);
    std::int64_t total = 0;
    for (const Sample& sample : ids.samples) total += sample.tensor.values<std::int64_t>()[0];
    graph.output("id", graph.add("probe", {id}));
    graph.output("total", graph.batch(std::vector(
                              ids.size(), Tensor::of<std::int64_t>({}, std::vector{total}))));
  };
  Pipeline pipeline =
      Pipeline::debug(define, 4, 0, {.on_error = OnError::replace}, registry_with_total({1, 6}));
  const std::vector<StepResult> steps = drain(pipeline);
  EXPECT_THAT(steps, SizeIs(2));
  expect_whole(steps);
}

constexpr const char* kStream = R"(batch_size: 2
ops: {in: {op: external_source, dtype: int64, shape: []}, out: {op: probe, inputs: [in]}}
outputs: {out: out})";

TEST(Stream, ThatBreaksAtAnotherRanksSampleDoesNotSeemToEnd) {
  const Registry registry = registry_with_total({});
  RunOptions options{.shard = {0, 2}};
  options.resources.external_sources["in"] = [stream = counting_stream(7)](SampleKey key) {
    if (key.sample_id == 6) throw Error("the queue is gone");
    return stream(key);
  };
  EXPECT_THAT(error_of<Error>([&] { run_all(parse(kStream, {}, registry), options, registry); }),
              HasSubstr("the queue is gone"));
}

TEST(Stream, StopsRatherThanLeaveARankWithoutAStep) {
  const Registry registry = registry_with_total({0, 1});
  RunOptions options{.shard = {0, 2}, .on_error = OnError::skip};
  options.resources.external_sources["in"] = counting_stream(12);
  EXPECT_THAT(
      error_of<SampleError>([&] { run_all(parse(kStream, {}, registry), options, registry); }),
      HasSubstr("keep the ranks in step"));
}

TEST(Stream, IsReadAnewAfterASeek) {
  const Registry registry = registry_with_total({});
  std::int64_t length = 5;
  RunOptions options{.shard = {1, 2}};
  options.resources.external_sources["in"] = [&](SampleKey key) {
    return counting_stream(length)(key);
  };
  Pipeline pipeline(parse(kStream, {}, registry), options, registry);
  EXPECT_THAT(firsts(drain(pipeline), "out"), ElementsAre(2, 4));
  length = 8;
  pipeline.seek(0);
  EXPECT_THAT(firsts(drain(pipeline), "out"), ElementsAre(2, 3, 6, 7));
}

}  // namespace
}  // namespace headrace::test

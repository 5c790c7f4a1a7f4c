#include <atomic>
#include <future>
#include <set>
#include <thread>

#include "tests/support/support.h"

namespace headrace::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* kDraws = R"(
params: {count: 23, probe: copy, seed: 1, mean: 0}
batch_size: 4
seed: ${seed}
ops:
  ids: {op: readers.range, count: ${count}, random_shuffle: true}
  seen: {op: ${probe}, inputs: [ids]}
  noise: {op: random.normal, shape: 1000, mean: ${mean}}
outputs: {id: seen, noise: noise}
)";

template <typename Condition>
void wait_until(const Condition& condition) {
  while (!condition()) std::this_thread::sleep_for(1ms);  // The test's timeout is the deadline.
}

std::int64_t process_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

TEST(Pipeline, TheStreamDependsOnSeedAndEpochButNotOnScheduling) {
  Graph graph = parse(kDraws);
  const std::string expected = digest_of(graph, {.epochs = 2, .threads = 1});
  for (const int threads : {2, 7, 40}) {
    graph.batch_size = threads * 3 % 11;
    EXPECT_EQ(digest_of(graph, {.epochs = 2, .last_batch = LastBatch::pad, .threads = threads}),
              expected);
  }
  EXPECT_EQ(digest_of(graph, {.epochs = 2, .memory_budget_bytes = 1}), expected);
  EXPECT_NE(digest_of(parse(kDraws, {{"seed", "2"}}), {.epochs = 2}), expected);
  const Numbers noise = firsts(run_all(graph, {.epochs = 2}), "noise");
  EXPECT_THAT(std::set(noise.begin(), noise.end()), SizeIs(46));
}

TEST(Pipeline, ResumesAtAnyStepOnAnotherNumberOfRanks) {
  Graph graph = parse(kDraws);
  const Numbers expected = firsts(run_all(graph, {.epochs = 2}), "noise");
  // Runs all ranks, and interleaves their steps.
  const auto run_ranks = [&](RunOptions options, Numbers& stream) {
    std::vector<std::vector<StepResult>> ranks;
    Checkpoint reached;
    for (; options.shard.rank < options.shard.world; ++options.shard.rank) {
      Pipeline pipeline(graph, options);
      ranks.push_back(drain(pipeline));
      reached = pipeline.checkpoint();
      EXPECT_EQ(ranks.back().size(), ranks.front().size());
    }
    for (std::size_t step = 0; step < ranks.front().size(); ++step) {
      for (const auto& rank : ranks)
        std::ranges::copy(firsts({rank.at(step)}, "noise"), std::back_inserter(stream));
    }
    return Checkpoint::deserialize(reached.serialize());
  };
  for (std::int64_t steps = 0; steps <= 6; ++steps) {
    for (const std::int64_t world : {1, 3, 5}) {
      Numbers stream;
      graph.batch_size = 4;
      const Checkpoint checkpoint =
          run_ranks({.epochs = 2, .steps = steps, .shard = {0, 2}}, stream);
      graph.batch_size = 3;
      run_ranks({.epochs = 2, .shard = {0, world}, .resume_from = checkpoint}, stream);
      EXPECT_EQ(stream, expected) << steps << " steps, then " << world << " ranks";
    }
  }
}

TEST(Pipeline, RefusesACheckpointOfAnotherJobWithTheReason) {
  const RunOptions resume{.resume_from = Pipeline(parse(kDraws)).checkpoint()};
  const auto reason = [&](const Settings& settings) {
    return error_of<CheckpointError>([&] { return Pipeline(parse(kDraws, settings), resume); });
  };
  EXPECT_THAT(reason({{"count", "24"}}), HasSubstr("the dataset changed from 23 samples to 24"));
  EXPECT_THAT(reason({{"mean", "1"}}), HasSubstr("the graph changed"));
  EXPECT_THAT(reason({{"seed", "2"}}), HasSubstr("the seed changed from 1 to 2"));
}

TEST(Pipeline, PadsWithMarkedRepeatsOrDrops) {
  const StepResult last = run_all(parse(kDraws), {.last_batch = LastBatch::pad}).back();
  EXPECT_EQ(last["id"].size(), 4U);
  EXPECT_TRUE(last.is_valid(2));
  EXPECT_FALSE(last.is_valid(3));
  EXPECT_THAT(run_all(parse(kDraws), {.last_batch = LastBatch::drop}), SizeIs(5));
}

TEST(Pipeline, PrefetchesAcrossEpochsUpToTheBudgetAndNoFurther) {
  std::atomic<int> computed = 0;
  const Registry registry = registry_with_probe([&](SampleContext&) { ++computed; });
  // A step is one epoch, and a little over 16,000 bytes.
  Pipeline pipeline(parse(kDraws, {{"probe", "probe"}, {"count", "4"}}, registry),
                    {.epochs = {}, .memory_budget_bytes = 60'000}, registry);
  for (int taken = 0; taken < 3; ++taken) {
    wait_until([&] { return computed >= 4 * (3 + taken); });
    std::this_thread::sleep_for(30ms);
    EXPECT_EQ(computed, 4 * (3 + taken));
    EXPECT_EQ(pipeline.next().value().epoch, taken);
  }
}

TEST(Pipeline, AllocatesNoBuffersInTheSteadyState) {
  const Graph graph = parse(R"(
batch_size: 8
ops:
  image: {op: constant, idata: 1, shape: [200, 300, 3], dtype: uint8}
  window: {op: random_resized_crop, inputs: [image], size: 64}
  out: {op: crop_mirror_normalize, inputs: [window]}
outputs: {out: out})");
  Pipeline pipeline(graph, {.steps = 300, .threads = 1, .memory_budget_bytes = 1});
  for (const StepResult& step : pipeline)
    ASSERT_EQ(step["out"].stacked().buffer(), step["out"][0].buffer());
  EXPECT_LT(pipeline.buffer_stats().allocations, 12);
  EXPECT_GT(pipeline.buffer_stats().reuses, 4000);
}

TEST(Pipeline, CancelWakesTheConsumerAndLeavesNoThread) {
  std::thread([] {}).join();  // ThreadSanitizer starts a thread of its own with the first other.
  const std::int64_t threads_before = process_threads();
  {
    std::promise<void> release;
    std::atomic<bool> entered = false;
    const Registry registry =
        registry_with_probe([&, released = release.get_future().share()](SampleContext&) {
          entered = true;
          released.wait();
        });
    Pipeline pipeline(parse(kDraws, {{"probe", "probe"}}, registry), {}, registry);
    auto consumer = std::async(std::launch::async, [&] { return pipeline.next(); });
    wait_until([&] { return entered.load(); });
    pipeline.cancel();
    EXPECT_FALSE(consumer.get().has_value());
    EXPECT_EQ(pipeline.checkpoint().position, Position());
    release.set_value();
  }
  wait_until([&] { return process_threads() == threads_before; });
}

TEST(Pipeline, CanBeDroppedAtAnyMomentAndFreesItsOperators) {
  const auto token = std::make_shared<int>();
  for (int round = 0; round < 60; ++round) {
    const Registry registry = registry_with_probe([token](SampleContext&) {});
    Pipeline pipeline(parse(kDraws, {{"probe", "probe"}}, registry),
                      {.epochs = {}, .threads = 1 + round % 20}, registry);
    for (int step = 0; step < round % 5; ++step) pipeline.next();
  }
  EXPECT_EQ(token.use_count(), 1);
}

TEST(Pipeline, AnyThreadMayDestroyIt) {
  auto pipeline = std::make_unique<Pipeline>(
      parse("ops: {a: {op: readers.range, count: 3}}\noutputs: {a: a}"), RunOptions{});
  ASSERT_TRUE(pipeline->next());
  const auto destroyed = std::async(std::launch::async, [&] { pipeline.reset(); });
  EXPECT_EQ(destroyed.wait_for(std::chrono::minutes(1)), std::future_status::ready);
}

TEST(Pipeline, ReadersMustAgree) {
  const Graph graph = parse(
      "ops:\n  a: {op: readers.range, count: 3}\n  b: {op: readers.range, count: 4}\noutputs: {a: "
      "a, b: b}");
  EXPECT_THAT(error_of([&] { run_all(graph); }),
              HasSubstr("p.yaml:3: b (readers.range): readers advance together"));
}

TEST(ExternalSource, AStreamIsCalledInOrderAndMayEndAnywhere) {
  const Graph graph = parse(
      "batch_size: 3\nops: {in: {op: external_source, dtype: int64, shape: []}}\noutputs: {out: "
      "in}");
  for (const std::int64_t length : {1, 3, 7}) {
    std::vector<std::int64_t> asked;
    RunOptions options{.epochs = 2, .threads = 4};
    options.resources.external_sources["in"] = [&](SampleKey key) -> std::optional<Tensor> {
      asked.push_back(key.epoch * (length + 1) + key.sample_id);
      if (key.sample_id == length) return std::nullopt;
      return Tensor::of<std::int64_t>({}, std::vector{key.sample_id});
    };
    EXPECT_EQ(std::ssize(firsts(run_all(graph, options), "out")), 2 * length);
    ASSERT_EQ(std::ssize(asked), 2 * (length + 1));
    EXPECT_TRUE(std::ranges::is_sorted(asked));
  }
}

TEST(ExternalSource, IsCheckedAgainstItsDeclaration) {
  const Graph graph = parse(
      "ops: {in: {op: external_source, dtype: uint8, shape: [2], count: 2, random_shuffle: "
      "true}}\noutputs: {out: in}");
  EXPECT_THAT(firsts(run_all(graph, feeding({bytes_of("ab"), bytes_of("cd")})), "out"),
              ::testing::UnorderedElementsAre('a', 'c'));
  EXPECT_THAT(error_of<SampleError>([&] {
                run_all(graph, feeding({bytes_of("ab"), bytes_of("c")}));
              }),
              HasSubstr("gave uint8[1] where uint8[2] was declared"));
  EXPECT_THAT(error_of([&] { run_all(graph); }), HasSubstr("nothing feeds it"));
}

}  // namespace
}  // namespace headrace::test

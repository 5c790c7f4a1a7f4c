#include "core/system/memory_budget.h"

#include <atomic>
#include <future>
#include <numeric>
#include <random>
#include <thread>

#include "actors/local/runtime.h"
#include "tests/support/support.h"

namespace headrace::test {
namespace {

using WhenFull = MemoryClaim::WhenFull;

constexpr std::int64_t kMebibyte = 1 << 20;
constexpr std::int64_t kWorkingRoom = 32 * kMebibyte;

Graph probed(const Registry& registry, int count, int batch_size) {
  Graph graph = parse(R"(params: {count: 1}
ops:
  ids: {op: readers.range, count: ${count}}
  probed: {op: probe, inputs: [ids]}
outputs: {out: probed})",
                      {{"count", std::to_string(count)}}, registry);
  graph.batch_size = batch_size;
  return graph;
}

TEST(MemoryBudget, AYoungerStepSleepsUntilTheOlderIsTaken) {
  MemoryBudget budget(100 * kMebibyte, 1000 * kMebibyte);
  auto older = budget.account(&budget, 7);
  const auto younger = budget.account(&budget, 8);
  BufferPool pool;
  std::shared_ptr<void> kept;
  {
    const MemoryClaim claim(*older, WhenFull::postpone);
    kept = pool.reserve(400 * kMebibyte);
  }
  bool resumed = false;
  {
    const MemoryClaim claim(*younger, WhenFull::postpone);
    EXPECT_THROW(pool.take(64), MemoryClaim::Postponed);
    younger->when_room(claim.wanted_bytes(), [&] { resumed = true; });
  }
  EXPECT_FALSE(resumed);
  older.reset();  // The consumer still keeps its memory, which no longer counts.
  EXPECT_TRUE(resumed);
}

TEST(MemoryBudget, EachJobHasAnOldestStep) {
  MemoryBudget budget(kMebibyte, 1000 * kMebibyte);
  const std::array<int, 2> jobs{};
  const auto first = budget.account(jobs.data(), 1);
  EXPECT_FALSE(budget.account(jobs.data(), 2)->has_room(2 * kMebibyte));
  EXPECT_TRUE(budget.account(&jobs[1], 9)->has_room(2 * kMebibyte));
}

// Reservations stand for a decoder's scratch without using memory. The operator counts them itself.
TEST(MemoryBudget, ThreadsStayWithinTheBudgetAndOneSample) {
  for (int seed = 0; seed < 25; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto between = [&](int low, int high) {
      return std::uniform_int_distribution(low, high)(random);
    };
    std::vector<std::int64_t> halves(120);
    for (std::int64_t& half : halves)
      half = between(0, 3) == 0 ? between(10, 200) * kMebibyte : between(1, 100000);
    std::atomic<std::int64_t> held = 0;
    std::atomic<std::int64_t> most = 0;
    const Registry registry = registry_with_probe([&](SampleContext& sample) {
      // In two parts, so that samples wait while they hold memory.
      const std::int64_t half = halves[sample.sample_id()];
      const auto first = sample.pool().reserve(half);
      const auto second = sample.pool().reserve(half);
      const std::int64_t now = held += 2 * half;
      for (std::int64_t seen = most; seen < now && !most.compare_exchange_weak(seen, now);) {
      }
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      held -= 2 * half;
    });
    const std::int64_t limit = between(1, 256) * kMebibyte;
    const auto steps = run_all(probed(registry, 120, between(1, 20)),
                               {.threads = 16, .memory_budget_bytes = limit}, registry);
    Numbers expected(120);
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(firsts(steps, "out"), expected);
    EXPECT_LE(most, limit + 2 * std::ranges::max(halves) + kWorkingRoom);
  }
}

// Small samples let the job start many steps, and then each sample is 4 MiB.
TEST(MemoryBudget, HoldsWhenSamplesGrow) {
  Registry registry = Registry::builtin();
  const auto infer = [](const BoundNode&) {
    return std::vector<TensorSpec>{{DType::uint8, {kVaries}}};
  };
  registry.add_function({.name = "grow", .min_inputs = 1, .max_inputs = 1, .infer = infer},
                        [](SampleContext& sample) {
                          sample.allocate_output(0, {sample.sample_id() < 8 ? 1 : 4 * kMebibyte});
                        });
  const Graph graph = parse(R"(batch_size: 2
ops:
  ids: {op: readers.range, count: 100}
  grown: {op: grow, inputs: [ids]}
outputs: {out: grown})",
                            {}, registry);
  constexpr std::int64_t kLimit = 24 * kMebibyte;
  Runtime runtime(4, kLimit, {});
  Pipeline pipeline(graph, {.memory_budget_bytes = kLimit}, registry, &runtime);
  std::size_t count = 0;
  for (const StepResult& step : pipeline) {
    count += step.size();
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  EXPECT_EQ(count, 100U);
  // The budget, the oldest step, and the sample that overdraws.
  EXPECT_LE(runtime.budget.peak_bytes(), kLimit + 13 * kMebibyte);
  EXPECT_GE(runtime.budget.peak_bytes(), 8 * kMebibyte);
}

// Two streams share a thread, and bad samples have their steps computed again, out of order.
TEST(MemoryBudget, StreamsStayInOrderWhileTheBudgetIsFull) {
  // A plugin may call its stream light, which would otherwise be run by the actor itself.
  Registry registry = Registry::builtin();
  Schema light = *registry.schemas().at("external_source");
  light.name = "light_source";
  light.light = true;
  registry.add(light, registry.factory_of("external_source"));

  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::vector<std::int64_t> sizes(60);  // 0 for a bad sample.
    for (std::int64_t& size : sizes)
      size = std::array<std::int64_t, 4>{0, 1, 1, kMebibyte}[random() % 4];
    const bool is_light = seed % 2 == 1;  // Only an external_source can be read twice.
    const Graph graph = parse(R"(batch_size: 3
params: {source: null, next: null}
ops:
  left: {op: "${source}", dtype: uint8, ndim: 1}
  right: {op: "${source}", dtype: uint8, ndim: 1}
  next: {op: "${next}", inputs: [left]}
outputs: {left: next, right: right})",
                              {{"source", is_light ? "light_source" : "external_source"},
                               {"next", is_light ? "copy" : "pad_to_batch"}},
                              registry);
    RunOptions options = {
        .on_error = OnError::skip, .threads = 4, .memory_budget_bytes = (1 + seed % 5) * kMebibyte};
    std::map<std::string, Numbers> calls = {{"left", {}}, {"right", {}}};
    for (auto& [name, asked] : calls) {
      options.resources.external_sources[name] = [&sizes, &asked = asked](SampleKey key) {
        asked.push_back(key.sample_id);
        if (key.sample_id >= std::ssize(sizes)) return std::optional<Tensor>();
        if (sizes[key.sample_id] == 0) throw SampleError("rotten");
        return std::optional(Tensor::zeros(DType::uint8, {sizes[key.sample_id]}));
      };
    }
    EXPECT_THAT(firsts(run_all(graph, options, registry), "left"),
                SizeIs(60 - std::ranges::count(sizes, 0)));
    for (const auto& [name, asked] : calls) {
      // Without the buffer of an external_source, steps that were started ask past the end.
      Numbers in_order(is_light ? std::max<std::size_t>(asked.size(), 61) : 61);
      std::iota(in_order.begin(), in_order.end(), 0);
      EXPECT_EQ(asked, in_order) << name;
    }
  }
}

TEST(MemoryBudget, WhatTheMachineCannotHoldStopsTheJobUnderEveryPolicy) {
  const Registry registry = registry_with_probe([](SampleContext& sample) {
    if (sample.sample_id() == 2) std::ignore = sample.pool().reserve(std::int64_t{1} << 50);
  });
  const RunOptions options = {.on_error = OnError::skip};
  EXPECT_THAT(error_of<MachineError>([&] { run_all(probed(registry, 4, 4), options, registry); }),
              AllOf(HasSubstr("probed (probe): sample 2"), HasSubstr("out of memory")));
}

// The runtime lives on, as a node's does, so it cannot be what frees the job.
TEST(MemoryBudget, AJobWithPostponedSamplesIsFreedWhenDropped) {
  Runtime runtime(4, kMebibyte, {});
  for (int taken = 0; taken < 8; ++taken) {
    std::promise<void> freed;
    std::future<void> is_freed = freed.get_future();  // Ready once the promise is destroyed.
    {
      const Registry registry = registry_with_probe(
          [held = std::make_shared<std::promise<void>>(std::move(freed))](SampleContext& sample) {
            std::ignore = sample.pool().reserve(100 * kMebibyte);
          });
      Pipeline pipeline(probed(registry, 1000, 4), {.memory_budget_bytes = kMebibyte}, registry,
                        &runtime);
      for (int step = 0; step < taken; ++step) EXPECT_EQ(pipeline.next().value().size(), 4U);
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    ASSERT_EQ(is_freed.wait_for(std::chrono::minutes(1)), std::future_status::ready);
  }
}

}  // namespace
}  // namespace headrace::test

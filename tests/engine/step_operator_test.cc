// What an operator can do beyond computing one sample on the spot.

#include <fmt/format.h>

#include <mutex>
#include <numeric>
#include <thread>

#include "core/system/compute_pool.h"
#include "tests/support/support.h"
#include "tests/support/web_server.h"

namespace headrace::test {
namespace {

using RunStep = std::function<void(const StepContext&, StepDone)>;

class Scripted final : public StepOperator {
 public:
  explicit Scripted(RunStep script) : script_(std::move(script)) {}

  void run_step(const StepContext& step, StepDone done) const override {
    script_(step, std::move(done));
  }

 private:
  RunStep script_;
};

Registry registry_with(const RunStep& script, const Shape& shape = {}) {
  Registry registry = Registry::builtin();
  registry.add(
      {.name = "my.scripted",
       .min_inputs = 1,
       .max_inputs = 1,
       .reach = Reach::nodes,
       .infer =
           [=](const BoundNode&) {
             return std::vector<TensorSpec>{{DType::int64, shape}};
           }},
      [=](const BoundNode&, const Resources&) { return std::make_unique<Scripted>(script); });
  return registry;
}

void define_scripted(GraphBuilder& graph) {
  graph.output("it", graph.add("my.scripted", {graph.add("readers.range", {}, {{"count", 96}})}));
}

Pipeline scripted(const Registry& registry, const RunOptions& options, bool is_debug = false) {
  if (is_debug) return Pipeline::debug(define_scripted, 32, 0, options, registry);
  GraphBuilder graph(registry.schemas());
  define_scripted(graph);
  return Pipeline(graph.build(32, 0), options, registry);
}

void give_id(SampleContext& sample) {
  sample.set_output<std::int64_t>(0, {}, std::array{sample.sample_id()});
}

Numbers all_ids() {
  Numbers ids(96);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

TEST(StepOperator, AStepMayFinishOnAnotherThread) {
  ComputePool elsewhere(2);
  const Registry registry = registry_with([&](const StepContext& step, const StepDone& done) {
    elsewhere.submit(
        {.run = [=](std::size_t) { step.for_each_sample(give_id, done); }, .done = [] {}});
  });
  for (const bool is_debug : {false, true}) {
    Pipeline pipeline = scripted(registry, {}, is_debug);
    EXPECT_EQ(firsts(drain(pipeline), "it"), all_ids());
  }
}

// No sample is ready before all 32 of its step have started, and there are far fewer threads.
TEST(StepOperator, WaitingSamplesHoldNoThread) {
  const Registry registry = registry_with([](const StepContext& step, StepDone done) {
    struct Waiting {
      std::mutex mutex;
      std::vector<SampleReady> all;
    };
    const auto start = [waiting = std::make_shared<Waiting>()](SampleContext&, SampleReady ready) {
      const std::scoped_lock lock(waiting->mutex);
      waiting->all.push_back(std::move(ready));
      if (waiting->all.size() == 32)
        std::jthread([&] { std::ranges::for_each(waiting->all, &SampleReady::operator()); });
      return give_id;
    };
    step.start_each_sample(start, std::move(done));
  });
  for (const bool is_debug : {false, true}) {
    Pipeline pipeline = scripted(registry, {.threads = 1}, is_debug);
    EXPECT_EQ(firsts(drain(pipeline), "it"), all_ids());
  }
}

TEST(StepOperator, EitherHalfOfAWaitingSampleCanFindItBad) {
  const Registry registry = registry_with([](const StepContext& step, StepDone done) {
    const auto start = [](SampleContext& sample, const SampleReady& ready) -> SampleTask {
      if (sample.sample_id() == 5) throw SampleError("at the start");
      ready();
      if (sample.sample_id() == 40) return [](SampleContext&) { throw SampleError("at the end"); };
      return give_id;
    };
    step.start_each_sample(start, std::move(done));
  });
  Numbers others = all_ids();
  std::erase_if(others, [](double id) { return id == 5 || id == 40; });
  for (const bool is_debug : {false, true}) {
    Pipeline pipeline = scripted(registry, {.on_error = OnError::skip}, is_debug);
    EXPECT_EQ(firsts(drain(pipeline), "it"), others);
    ASSERT_THAT(pipeline.passed_over(), SizeIs(2));
    EXPECT_THAT(pipeline.passed_over()[0].message, HasSubstr("sample 5: at the start"));
    EXPECT_THAT(pipeline.passed_over()[1].message, HasSubstr("sample 40: at the end"));
  }
}

TEST(StepOperator, WaitingSamplesAreAdmittedByTheMemoryBudget) {
  const auto script = [](const StepContext& step, StepDone done) {
    const auto start = [](SampleContext& sample, const SampleReady& ready) -> SampleTask {
      sample.allocate_output(0, {1 << 14}).mutable_values<std::int64_t>()[0] = sample.sample_id();
      ready();
      return nullptr;
    };
    step.start_each_sample(start, std::move(done));
  };
  Pipeline pipeline = scripted(registry_with(script, {kVaries}), {.memory_budget_bytes = 5 << 20});
  Numbers ids;
  for (const StepResult& step : pipeline)
    std::ranges::copy(firsts({step}, "it"), std::back_inserter(ids));
  EXPECT_EQ(ids, all_ids());
}

RunStep adopting(const Tensor& tensor) {
  return [tensor](const StepContext& step, StepDone done) {
    step.for_each_sample([tensor](SampleContext& sample) { sample.adopt_output(0, tensor); },
                         std::move(done));
  };
}

TEST(StepOperator, AnAdoptedOutputIsCopiedOnlyIntoABatchOfOnePiece) {
  const Tensor own = Tensor::of<std::int64_t>({2}, std::array<std::int64_t, 2>{7, 8});
  const Batch ragged = scripted(registry_with(adopting(own), {kVaries}), {}).next().value()["it"];
  EXPECT_EQ(ragged[3].buffer(), own.buffer());
  const Batch fixed = scripted(registry_with(adopting(own), {2}), {}).next().value()["it"];
  EXPECT_TRUE(fixed.lies_side_by_side());
  EXPECT_THAT(numbers_of(fixed[3]), ElementsAre(7, 8));
}

TEST(StepOperator, AnAdoptedOutputMustBeWhatWasDeclared) {
  const auto error_with = [](const Tensor& tensor) {
    return error_of<Error>(
        [&] { scripted(registry_with(adopting(tensor), {kVaries}), {}).next(); });
  };
  EXPECT_THAT(error_with(Tensor::zeros(DType::int32, {2})), HasSubstr("made int32 where int64"));
  EXPECT_THAT(error_with(Tensor::zeros(DType::int64, {2, 2})), HasSubstr("made shape [2, 2]"));
}

TEST(StepOperator, CountersReachTheProfile) {
  const Registry registry = registry_with([](const StepContext& step, StepDone done) {
    step.counters().add("steps");
    const auto task = [](SampleContext& sample) {
      sample.counters().add("sum of ids", sample.sample_id());
      give_id(sample);
    };
    step.for_each_sample(task, std::move(done));
  });
  Pipeline pipeline = scripted(registry, {});
  drain(pipeline);
  const Profile profile = pipeline.profile();
  EXPECT_EQ(profile.operators.back().counters, (CounterValues{{"steps", 3}, {"sum of ids", 4560}}));
  EXPECT_THAT(to_text(profile), HasSubstr("my.scripted_0: steps 3"));
  EXPECT_THAT(to_json(profile), HasSubstr(R"("counters":{"steps":3,"sum of ids":4560})"));
}

TEST(StepOperator, CountersThatAreNamedAfterDataAreRefused) {
  Counters counters;
  for (int name = 0; name < limits::kCounters; ++name) counters.add(std::to_string(name));
  EXPECT_THAT(error_of<Error>([&] { counters.add("more"); }), HasSubstr("limit of 256 counters"));
}

TEST(RemoteReader, GivesWhatALocalOneDoesAndClosesWhileItWaits) {
  const TemporaryFolder folder;
  std::string list;
  for (int number = 0; number < 24; ++number) {
    if (number != 7)
      folder.write(std::to_string(number), std::string(1 + 999 * number, 'a' + number));
    list += fmt::format("{0} {0}\n", number);
  }
  const WebServer web(folder.path());
  const auto reading = [&, list_path = folder.write("list", list)](const std::string& root) {
    const Registry registry = Registry::builtin();
    GraphBuilder graph(registry.schemas());
    const Call files =
        graph.add("readers.file", {}, {{"file_root", root}, {"file_list", list_path.string()}});
    graph.output("data", files["data"]);
    graph.output("label", files["label"]);
    return graph.build(2, 0);
  };
  const RunOptions options{.on_error = OnError::replace};
  EXPECT_EQ(digest_of(reading(web.url("")), options), digest_of(reading(folder.path()), options));
  for (int steps = 0; steps < 3; ++steps) {
    Pipeline pipeline(reading(web.url("")), options);
    for (int step = 0; step < steps; ++step) EXPECT_TRUE(pipeline.next());
  }
}

}  // namespace
}  // namespace headrace::test

#include "tests/support/support.h"

namespace headrace::test {
namespace {

class ErrorPolicy : public ::testing::Test {
 protected:
  // Only one of its outputs passes through the operator that fails.
  Graph graph(std::int64_t batch_size) const {
    Graph result = parse(R"(ops:
  ids: {op: readers.range, count: 10}
  checked: {op: probe, inputs: [ids]}
outputs: {checked: checked, plain: ids})",
                         {}, registry);
    result.batch_size = batch_size;
    return result;
  }

  std::vector<std::int64_t> bad = {3, 4, 5, 9};
  Registry registry = registry_with_probe([this](SampleContext& sample) {
    if (std::ranges::count(bad, sample.sample_id()) > 0) throw SampleError("rotten");
  });
};

TEST_F(ErrorPolicy, FailDeliversEverythingBeforeTheBadStep) {
  Pipeline pipeline(graph(3), {}, registry);
  EXPECT_THAT(pipeline.next().value().sample_ids, ElementsAre(0, 1, 2));
  for (int again = 0; again < 2; ++again) {
    EXPECT_THAT(error_of<SampleError>([&] { pipeline.next(); }),
                HasSubstr("p.yaml:3: checked (probe): sample 3: rotten"));
  }
  EXPECT_EQ(pipeline.checkpoint().position, (Position{0, 3}));
}

TEST_F(ErrorPolicy, SkipDropsFromEveryOutputAndDeliversNoEmptyBatch) {
  Pipeline pipeline(
      graph(3), {.epochs = 2, .last_batch = LastBatch::pad, .on_error = OnError::skip}, registry);
  const auto steps = drain(pipeline);
  EXPECT_THAT(firsts(steps, "plain"), ElementsAre(0, 1, 2, 6, 7, 8, 0, 1, 2, 6, 7, 8));
  EXPECT_EQ(firsts(steps, "checked"), firsts(steps, "plain"));
  for (const StepResult& step : steps) EXPECT_GT(step.size(), 0U);
  EXPECT_THAT(pipeline.passed_over(), SizeIs(4));
  EXPECT_EQ(pipeline.passed_over_count(), 8);
}

TEST_F(ErrorPolicy, ReplaceKeepsBatchesFullWhateverTheirSize) {
  Pipeline pipeline(graph(5), {.on_error = OnError::replace}, registry);
  const auto steps = drain(pipeline);
  const Numbers ids = firsts(steps, "plain");
  ASSERT_THAT(ids, SizeIs(10));
  EXPECT_THAT(ids, Each(::testing::AnyOf(0, 1, 2, 6, 7, 8)));
  EXPECT_EQ(firsts(steps, "checked"), ids);
  EXPECT_EQ(steps[0].sample_ids[4], ids[4]);
  EXPECT_EQ(pipeline.passed_over_count(), 4);
  EXPECT_EQ(firsts(run_all(graph(1), {.on_error = OnError::replace}, registry), "plain"), ids);
}

TEST_F(ErrorPolicy, TheBudgetHoldsPerEpoch) {
  EXPECT_THAT(
      run_all(graph(10), {.epochs = 3, .on_error = OnError::skip, .max_errors = 4}, registry),
      SizeIs(3));
  EXPECT_THAT(error_of<SampleError>([&] {
                run_all(graph(2), {.on_error = OnError::replace, .max_errors = 3}, registry);
              }),
              AllOf(HasSubstr("budget of 3"), HasSubstr("sample 9")));
}

TEST_F(ErrorPolicy, ADatasetWithNothingGoodEndsEvenAnEndlessJob) {
  bad = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  EXPECT_THAT(error_of<SampleError>(
                  [&] { run_all(graph(4), {.epochs = {}, .on_error = OnError::skip}, registry); }),
              HasSubstr("gave no samples"));
  EXPECT_THAT(error_of<SampleError>([&] {
                run_all(graph(4), {.epochs = {}, .on_error = OnError::replace}, registry);
              }),
              HasSubstr("no good sample"));
}

TEST_F(ErrorPolicy, APreservedOperatorCanFailASample) {
  const Graph preserved = parse(
      "ops:\n  ids: {op: readers.range, count: 6}\n  side: {op: probe, inputs: [ids], preserve: "
      "true}\noutputs: {id: ids}",
      {}, registry);
  EXPECT_THAT(firsts(run_all(preserved, {.on_error = OnError::skip}, registry), "id"),
              ElementsAre(0, 1, 2));
}

TEST_F(ErrorPolicy, AFaultInAnOperatorIsNeverSkipped) {
  const auto fault = [&](std::function<void(SampleContext&)> hook) {
    return error_of<Error>([&] {
      run_all(graph(2), {.on_error = OnError::skip}, registry_with_probe(std::move(hook)));
    });
  };
  EXPECT_THAT(fault([](SampleContext&) { throw std::logic_error("bug"); }),
              HasSubstr("checked (probe): sample 0: bug"));
  EXPECT_THAT(fault([](SampleContext& sample) { sample.allocate_output(0, {5}); }),
              HasSubstr("made shape [5] where [] was declared"));
  EXPECT_THAT(fault([](SampleContext& sample) { sample.allocate_output(0, {}); }),
              HasSubstr("exactly once"));
}

}  // namespace
}  // namespace headrace::test

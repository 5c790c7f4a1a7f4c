// A pool and a FedPipeline, with a thread in the place of each worker so that the sanitizers see
// both ends. tests/python/workers_test.py has real processes.

#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "actors/local/fed_pipeline.h"
#include "operators/workers/worker_link.h"
#include "operators/workers/worker_pool.h"
#include "tests/support/support.h"

namespace headrace::test {
namespace {

constexpr std::int64_t kAnswerBytes = 100'000;

// Fills each sample with its id, and refuses sample 5.
void answer_with_ids(int socket) {
  for (WorkerLink link(socket); link.receive(); link.send(std::nullopt)) {
    for (const Parcel::Sample& sample : link.request().samples) {
      Tensor tensor = Tensor::zeros(DType::uint8, {kAnswerBytes});
      std::ranges::fill(tensor.mutable_values<std::uint8_t>(), sample.id);
      sample.id == 5 ? link.refuse({FaultOwner::sample, "not five"}) : link.give({tensor});
    }
  }
}

TEST(WorkerPool, GivesBatchesThatLieInSharedMemoryAndStayIntact) {
  std::vector<std::jthread> workers;  // The pool starts one at a time.
  const auto start = [&](int /*place*/) {
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    workers.emplace_back(answer_with_ids, ends[1]);
    return std::make_unique<WorkerProcess>(getpid(), ends[0], false);
  };
  RunOptions options{.on_error = OnError::skip};
  options.resources.workers["ids"] = std::make_shared<WorkerPool>(3, start);
  const std::vector<StepResult> steps = run_all(parse(R"(
batch_size: 4
ops:
  ids: {op: external_source, count: 200, dtype: uint8, ndim: 1}
outputs: {ids: ids}
)"),
                                                options);
  ASSERT_EQ(steps.size(), 50);
  EXPECT_EQ(steps[1].sample_ids, (std::vector<std::int64_t>{4, 6, 7}));
  for (const StepResult& step : steps) {
    const Batch& batch = step.outputs[0].batch;
    EXPECT_TRUE(batch.lies_side_by_side());
    for (std::size_t index = 0; index < batch.size(); ++index)
      EXPECT_EQ(batch[index].number(kAnswerBytes - 1), step.sample_ids[index]);
  }
}

TEST(FedPipeline, GivesStepsInAnyOrderWithTheirGaps) {
  FedPipeline pipeline(parse(R"(
ops:
  paths: {op: feed, dtype: uint8, ndim: 1}
  data: {op: read_file, inputs: [paths]}
outputs: {data: data}
)"),
                       {}, Registry::builtin());
  const auto submit = [&](const std::string& path) {
    return pipeline.submit(0, {7}, {{"paths", {.samples = {{bytes_of(path)}}}}});
  };
  const auto take = [&](std::int64_t ticket) {
    return pipeline.take(ticket, std::chrono::minutes(2)).value().at(0).samples.at(0);
  };
  const std::int64_t sound = submit(source_path("README.md"));
  const std::int64_t unwanted = submit(source_path("README.md"));
  const std::int64_t missing = submit(source_path("nothing"));
  pipeline.abandon(unwanted);
  EXPECT_THAT(take(missing).gap->message, testing::HasSubstr("nothing (sample 7)"));
  EXPECT_TRUE(take(sound).tensor.chars().starts_with("# Headrace"));
  EXPECT_THROW(take(unwanted), Error);
  submit(source_path("README.md"));  // The pipeline ends with a step under way.
}

}  // namespace
}  // namespace headrace::test

#include <atomic>
#include <cerrno>
#include <system_error>

#include "core/file.h"
#include "tests/support/support.h"

namespace headrace::test {
namespace {

constexpr const char* kGraph = R"(batch_size: 4
ops:
  ids: {op: readers.range, count: 8}
  it: {op: probe, inputs: [ids]}
outputs: {out: it})";

Numbers run_with(const Registry& registry, OnError policy = OnError::skip) {
  return firsts(run_all(parse(kGraph, {}, registry), {.on_error = policy}, registry), "out");
}

Schema probe_schema() {
  return {.name = "probe", .min_inputs = 1, .max_inputs = 1, .infer = [](const BoundNode& node) {
            return node.inputs;
          }};
}

TEST(FaultOwner, ErrnoDecidesWhetherAFileOrTheMachineIsAtFault) {
  for (const int number : {EMFILE, ENFILE, ENOMEM, EIO, ESTALE, ETIMEDOUT, ENOTCONN, ENOSPC}) {
    EXPECT_THAT(error_of<MachineError>([&] { fail_on_file("a.jpg", "read", number); }),
                HasSubstr("a.jpg: cannot read"));
    EXPECT_EQ(owner_of(std::system_error(number, std::system_category())), FaultOwner::machine);
  }
  for (const int number : {ENOENT, EACCES})
    EXPECT_THROW(fail_on_file("a.jpg", "open", number), UnreadableFile);
  EXPECT_THROW(fail_on_file("a.jpg", "open", EISDIR), FileError);
  EXPECT_EQ(owner_of(std::bad_alloc()), FaultOwner::machine);
  EXPECT_EQ(owner_of(UnreadableSample("gone")), FaultOwner::sample);
  EXPECT_EQ(owner_of(std::logic_error("bug")), FaultOwner::job);
}

TEST(FaultOwner, APassingFaultOfTheMachineCostsNoSample) {
  std::array<std::atomic<int>, 8> tries{};
  const Registry registry = registry_with_probe([&](SampleContext& sample) {
    const int before = tries[sample.sample_id()]++;
    if (before == 0) fail_on_file("a.jpg", "open", EMFILE);
    if (before == 1) throw std::bad_alloc();
  });
  EXPECT_THAT(run_with(registry), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
}

TEST(FaultOwner, ALastingFaultOfTheMachineStopsTheJobByName) {
  const Registry registry = registry_with_probe([](SampleContext& sample) {
    if (sample.sample_id() == 5) fail_on_file("a.jpg", "read", EIO);
  });
  for (const OnError policy : {OnError::skip, OnError::replace}) {
    EXPECT_THAT(error_of<MachineError>([&] { run_with(registry, policy); }),
                HasSubstr("sample 5: a.jpg: cannot read: Input/output error"));
  }
}

TEST(OperatorInterface, SetOutputRefusesAnotherCountOfValues) {
  for (const std::size_t count : {0, 100000}) {
    Registry registry = Registry::builtin();
    registry.add_function(probe_schema(), [count](SampleContext& sample) {
      sample.set_output<std::int64_t>(0, sample.input(0).shape(), std::vector<std::int64_t>(count));
    });
    EXPECT_THAT(error_of<Error>([&] { run_with(registry); }),
                HasSubstr("gave " + std::to_string(count) + " values for an output of shape"));
  }
}

// Gives each sample the sum of its step.
class StepSum final : public StepOperator {
 public:
  void run_step(const StepContext& step, StepDone done) const override {
    std::int64_t sum = 0;
    for (const std::size_t place : step.sound_places())
      sum += step.input(0)[place].values<std::int64_t>()[0];
    const auto task = [sum](SampleContext& sample) {
      sample.set_output<std::int64_t>(0, sample.input(0).shape(), std::array{sum});
    };
    step.for_each_sample(task, std::move(done));
  }
};

TEST(OperatorInterface, AnOperatorSeesItsWholeStepOnlyIfItsSchemaSaysSo) {
  Registry secretive = Registry::builtin();
  secretive.add<StepSum>(probe_schema());
  EXPECT_THAT(error_of<Error>([&] { run_with(secretive); }), HasSubstr("schema does not say so"));

  Schema schema = probe_schema();
  schema.mixes_batch = true;
  Registry registry = Registry::builtin();
  registry.add<StepSum>(schema);
  EXPECT_THAT(run_with(registry), ElementsAre(6, 6, 6, 6, 22, 22, 22, 22));
}

}  // namespace
}  // namespace headrace::test

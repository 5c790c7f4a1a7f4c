#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <latch>
#include <map>

#include "core/file.h"
#include "core/system/compute_pool.h"
#include "core/system/machine.h"
#include "core/system/permutation.h"
#include "core/system/text.h"
#include "tests/support/support.h"

namespace headrace::test {
namespace {

TEST(Machine, ALimitOnAnyAncestorCgroupBinds) {
  const TemporaryFolder root;
  const int cores = available_cores(root.path());
  root.write("proc/self/cgroup", "0::/slurm/job 7/task\n");
  root.write("sys/fs/cgroup/slurm/job 7/task/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/slurm/job 7/task/memory.max", "max\n");
  EXPECT_EQ(available_cores(root.path()), cores);
  root.write("sys/fs/cgroup/slurm/cpu.max", "50000 100000\n");
  root.write("sys/fs/cgroup/slurm/job 7/memory.max", "1000000\n");
  EXPECT_EQ(available_cores(root.path()), 1);
  EXPECT_EQ(available_memory_bytes(root.path()), 1'000'000);
  root.write("sys/fs/cgroup/slurm/memory.high", "900000\n");
  EXPECT_EQ(available_memory_bytes(root.path()), 900'000);
}

TEST(Machine, ReadsCgroupsOfVersion1) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "5:cpu,cpuacct:/pod\n4:memory:/pod\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/pod/cpu.cfs_quota_us", "100000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/pod/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/memory/pod/memory.limit_in_bytes", "2000000\n");
  EXPECT_EQ(available_cores(root.path()), 1);
  EXPECT_EQ(available_memory_bytes(root.path()), 2'000'000);
}

// The pool's lock may belong to a thread that the child does not have.
TEST(BufferPool, AForkedChildLeavesItAlone) {
  BufferPool pool;
  Buffer buffer = pool.take(100);
  const pid_t child = fork();
  if (child == 0) {
    buffer.reset();
    _exit(pool.stats().bytes_idle == 0 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(SaturateCast, RoundsAndSaturates) {
  EXPECT_EQ(saturate_cast<std::uint8_t>(2.5F), 3);
  EXPECT_EQ(saturate_cast<std::int8_t>(-2.5), -3);
  EXPECT_EQ(saturate_cast<std::uint8_t>(-1), 0);
  EXPECT_EQ(saturate_cast<std::int32_t>(1e30F), INT32_MAX);
  EXPECT_EQ(saturate_cast<std::int64_t>(UINT64_MAX), INT64_MAX);
  EXPECT_EQ(saturate_cast<std::int32_t>(std::nan("")), 0);
  EXPECT_EQ(static_cast<double>(Half(2049)), 2048);
  EXPECT_EQ(static_cast<double>(Half(2051)), 2052);
}

TEST(Tensor, RefusesWrongTypesAndHugeShapes) {
  const Tensor tensor = Tensor::zeros(DType::float32, {2});
  EXPECT_THAT(error_of<Error>([&] { tensor.values<std::int32_t>(); }),
              HasSubstr("float32 tensor was read as int32"));
  EXPECT_THAT(error_of<Error>([] {
                Tensor::zeros(DType::uint8, {INT64_MAX / 2, 4});
              }),
              HasSubstr("limit"));
}

TEST(Batch, StacksWithoutCopyingWhenSamplesLieSideBySide) {
  const Tensor all = Tensor::of<std::int32_t>({3, 2}, std::vector{1, 2, 3, 4, 5, 6});
  const Batch adjacent{.samples = {{all.slice(1)}, {all.slice(2)}}};
  EXPECT_EQ(adjacent.stacked().buffer(), all.slice(1).buffer());
  const Batch apart{.samples = {{all.slice(0)}, {all.slice(2)}}};
  EXPECT_THAT(numbers_of(apart.stacked()), ElementsAre(1, 2, 5, 6));
  const Batch ragged{.samples = {{all}, {all.slice(0)}}};
  EXPECT_THAT(error_of<Error>([&] { ragged.stacked(); }), HasSubstr("[3, 2] and [2]"));
}

TEST(BufferPool, ReusesBuffersAndLetsThemOutliveIt) {
  Tensor survivor;
  {
    BufferPool pool;
    const std::byte* address = pool.take(1000).get();
    EXPECT_EQ(pool.take(900).get(), address);
    survivor = pool.take(DType::uint8, {1000});
    EXPECT_NE(pool.take(1000).get(), address);
    EXPECT_EQ(pool.stats().allocations, 2);
  }
  survivor.mutable_values<std::uint8_t>().back() = 7;
  EXPECT_EQ(survivor.number(999), 7);
}

TEST(BufferPool, DropsSizesThatAreNoLongerUsed) {
  BufferPool pool;
  for (std::int64_t bytes = 1 << 20; bytes <= 128 << 20; bytes += bytes / 4) pool.take(bytes);
  EXPECT_LT(pool.stats().bytes_idle, 5 * pool.stats().peak_bytes_in_use / 2);
}

TEST(ComputePool, RunsTheOldestStepFirst) {
  ComputePool pool(1);
  std::promise<void> gate;
  std::promise<void> finished;
  std::vector<int> seen;
  pool.submit({.order = 0, .run = [&](std::size_t) { gate.get_future().wait(); }, .done = [] {}});
  pool.submit({.order = 9,
               .run = [&](std::size_t) { seen.push_back(9); },
               .done = [&] { finished.set_value(); }});
  pool.submit(
      {.order = 3, .count = 2, .run = [&](std::size_t) { seen.push_back(3); }, .done = [] {}});
  gate.set_value();
  finished.get_future().wait();
  EXPECT_THAT(seen, ElementsAre(3, 3, 9));
}

TEST(ComputePool, WakesAsManyThreadsAsThereIsWorkFor) {
  constexpr int kThreads = 24;
  ComputePool pool(kThreads);
  for (const std::size_t pieces : {1, 3, 24, 1}) {
    // No call returns until all have begun.
    std::latch begun(kThreads);
    const auto finished = std::make_shared<std::latch>(pieces);
    std::atomic<int> calls = 0;
    for (std::size_t piece = 0; piece < pieces; ++piece) {
      pool.submit({.count = kThreads / pieces,
                   .run =
                       [&](std::size_t) {
                         ++calls;
                         begun.arrive_and_wait();
                       },
                   .done = [finished] { finished->count_down(); }});
    }
    finished->wait();
    EXPECT_EQ(calls, kThreads);
  }
}

TEST(ComputePool, ALongQueueDoesNotStarveAnotherOwner) {
  ComputePool pool(1);
  std::promise<void> gate;
  std::promise<int> served;
  int greedy_calls = 0;
  pool.submit({.run = [&](std::size_t) { gate.get_future().wait(); }, .done = [] {}});
  pool.submit({.owner = &gate,
               .count = 1000,
               .run =
                   [&](std::size_t) {
                     ++greedy_calls;
                     std::this_thread::sleep_for(std::chrono::milliseconds(1));
                   },
               .done = [] {}});
  pool.submit({.owner = &served,
               .order = 99,
               .run = [&](std::size_t) { served.set_value(greedy_calls); },
               .done = [] {}});
  gate.set_value();
  EXPECT_LT(served.get_future().get(), 1000);
  pool.stop();
}

TEST(RandomStream, IsPhilox) {
  // The published answer of Philox4x64-10 for a zero key and counter.
  EXPECT_EQ(RandomStream({}, 0, 0).bits(), 0x16554d9eca36314cU);
}

TEST(Permutation, IsABijectionAtEverySize) {
  for (std::int64_t size = 1; size < 1100; size += 1 + size / 20) {
    const Permutation permutation(size, {7}, size);
    std::vector<int> hits(size);
    for (std::int64_t position = 0; position < size; ++position) ++hits.at(permutation(position));
    EXPECT_EQ(std::ranges::count(hits, 1), size);
  }
}

TEST(Permutation, MakesAllOrdersAboutEquallyLikely) {
  constexpr int kEpochs = 24'000;
  std::map<std::vector<std::int64_t>, int> counts;
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    const Permutation permutation(4, {1}, epoch);
    ++counts[{permutation(0), permutation(1), permutation(2), permutation(3)}];
  }
  ASSERT_THAT(counts, SizeIs(24));
  double chi_square = 0;
  for (const auto& [order, count] : counts)
    chi_square += (count - 1000.0) * (count - 1000.0) / 1000;
  EXPECT_LT(chi_square, 50);  // The 99.9th percentile at 23 degrees of freedom.
}

TEST(File, AtomicWriteLeavesNoDraftBehind) {
  const TemporaryFolder folder;
  write_file_atomically(folder.write("a", "old"), "new");
  EXPECT_EQ(read_file(folder.path() / "a", 10), "new");
  folder.write("b/child", "");
  EXPECT_THAT(error_of<FileError>([&] { write_file_atomically(folder.path() / "b", "x"); }),
              HasSubstr("cannot replace"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
}

TEST(Text, SuggestsAndEscapes) {
  EXPECT_EQ(suggestion("Sise", {"mean", "size"}), "; did you mean 'size'?");
  EXPECT_EQ(suggestion("banana", {"mean", "size"}), "; choose from mean, size");
  EXPECT_EQ(printable("a\n\x1b[2Jé"), "a\\x0a\\x1b[2Jé");
}

}  // namespace
}  // namespace headrace::test

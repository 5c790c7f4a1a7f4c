#include "graph/order/dataset_order.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <set>

namespace headrace {
namespace {

std::vector<std::int64_t> epoch_of(const DatasetOrder& order, std::int64_t epoch) {
  std::vector<std::int64_t> records(order.samples_per_epoch());
  std::iota(records.begin(), records.end(), 0);
  order.epoch_order().find_samples(std::ssize(records), epoch, records);
  for (std::int64_t& record : records) record = order.record_of(5, epoch, record);
  return records;
}

TEST(DatasetOrder, BlocksAndBucketsOnlyRearrangeAnEpoch) {
  for (int seed = 0; seed < 60; ++seed) {
    RandomStream random({}, 0, seed);
    DatasetOrder::Request plain{.shuffle = true};
    Blocks blocks{.window = 1 + random.below(5)};
    for (std::int64_t left = 1 + random.below(12); left >= 0; --left)
      blocks.ends.push_back(plain.record_count += left == 0 ? 2 : random.below(20));
    if (seed % 2 == 0) plain.samples_per_epoch = 1 + random.below(300);
    if (seed % 4 == 0) plain.weights = weigh_runs({1, plain.record_count - 1}, {1, 3});
    DatasetOrder::Request rearranged = plain;
    if (seed % 3 != 0) rearranged.blocks = blocks;
    while (seed % 3 != 1 && std::ssize(rearranged.lengths) < plain.record_count)
      rearranged.lengths.push_back(random.below(9));
    rearranged.bucket_size = 1 + random.below(4);
    std::vector<std::int64_t> expected = epoch_of(DatasetOrder(plain), 3);
    std::vector<std::int64_t> found = epoch_of(DatasetOrder(rearranged), 3);
    std::ranges::sort(expected);
    std::ranges::sort(found);
    EXPECT_EQ(found, expected) << seed;
  }
}

// The figure of docs/datasets.md.
TEST(DatasetOrder, ABatchMeetsAsManyBlocksAsChanceGives) {
  constexpr int kBatch = 64;
  for (const std::int64_t window : {4, 32}) {
    Blocks blocks{.window = window};
    for (int block = 1; block <= 64; ++block) blocks.ends.push_back(256L * block);
    const auto records =
        epoch_of(DatasetOrder({.record_count = 256L * 64, .shuffle = true, .blocks = blocks}), 0);
    std::set<std::pair<std::size_t, std::int64_t>> meetings;
    for (std::size_t place = 0; place < records.size(); ++place)
      meetings.emplace(place / kBatch, records[place] / 256);
    EXPECT_NEAR(meetings.size() / 256.0, window * (1 - std::pow(1 - 1.0 / window, kBatch)), 0.4);
  }
}

// Checkpoints mean nothing if these change.
TEST(DatasetOrder, BlockAndBucketOrdersAreFixed) {
  DatasetOrder::Request request{.record_count = 9, .shuffle = true, .blocks = {{3, 5, 8, 9}, 2}};
  EXPECT_THAT(epoch_of(DatasetOrder(request), 1), testing::ElementsAre(1, 0, 2, 8, 7, 6, 5, 4, 3));
  request.lengths = {5, 1, 9, 2, 7, 3, 8, 4, 6};
  request.bucket_size = 2;
  request.blocks = {};
  EXPECT_THAT(epoch_of(DatasetOrder(request), 1), testing::ElementsAre(1, 3, 8, 4, 6, 2, 7, 0, 5));
}

TEST(DatasetOrder, RunsDrawWhatAWeightForEachRecordDoes) {
  for (int seed = 0; seed < 40; ++seed) {
    RandomStream random({}, 1, seed);
    std::vector<std::int64_t> counts;
    std::vector<double> shares;
    std::vector<std::int32_t> groups;
    for (std::int32_t group = 0; group < 4; ++group) {
      counts.push_back(group == 3 ? 1 + random.below(9000) : random.below(3) * random.below(3000));
      shares.push_back(group == 3 ? 0.7 : random.below(3) * std::pow(10, random.uniform(-18, 3)));
      groups.resize(groups.size() + counts.back(), group);
    }
    const EpochDraw by_runs(std::ssize(groups), 1000, weigh_runs(counts, shares));
    const EpochDraw by_records(std::ssize(groups), 1000, weigh_groups(groups, shares, {}));
    for (std::int64_t id = 0; id < 1000; id += 7)
      ASSERT_EQ(by_runs.record_of(seed, 0, id), by_records.record_of(seed, 0, id)) << seed;
  }
}

}  // namespace
}  // namespace headrace

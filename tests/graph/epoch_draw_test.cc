#include "graph/order/epoch_draw.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace headrace {
namespace {

std::vector<std::int64_t> records_of(const EpochDraw& draw, std::int64_t samples,
                                     std::int64_t epoch) {
  std::vector<std::int64_t> records(samples);
  for (std::int64_t id = 0; id < samples; ++id) records[id] = draw.record_of(7, epoch, id);
  return records;
}

TEST(EpochDraw, RecordsAndGroupsComeAsOftenAsTheyAreDueToWithinOne) {
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    RandomStream random({}, 0, seed);
    const std::int64_t count = 1 + random.below(60);
    const std::int64_t samples = 1 + random.below(150);
    std::vector<std::int32_t> groups = {0};
    std::vector<double> given = {1};
    while (std::ssize(groups) < count) {
      groups.push_back(groups.back() + (random.below(6) == 0 ? 1 : 0));
      given.push_back(random.below(4) == 0 ? 0 : std::exp(2 * random.normal()));
    }
    const Weights weights = weigh_groups(groups, {}, {}, given);
    const double total = std::reduce(weights.of_record.begin(), weights.of_record.end());
    const auto records = records_of({count, samples, weights}, samples, seed);
    const auto plain = records_of({count, samples, {}}, samples, seed);
    EXPECT_TRUE(std::ranges::is_sorted(records));
    std::vector<double> excess_of_group(groups.back() + 1);
    for (std::int64_t record = 0; record < count; ++record) {
      const double due = weights.of_record[record] / total * samples;
      const double excess = std::ranges::count(records, record) - due;
      EXPECT_LT(std::abs(excess), 1);
      EXPECT_LT(std::abs(std::ranges::count(plain, record) * count - samples), count);
      excess_of_group[groups[record]] += excess;
    }
    for (const double excess : excess_of_group) EXPECT_LT(std::abs(excess), 1);
  }
}

TEST(EpochDraw, OnAverageARecordComesExactlyAsOftenAsItIsDue) {
  constexpr int kEpochs = 10'000;
  const std::vector<double> due = {0.5, 0.9, 1.2, 0.4, 0.95, 0.8, 0.25};
  const EpochDraw draw(std::ssize(due), 5, {due});
  std::vector<double> means(due.size());
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    for (const std::int64_t record : records_of(draw, 5, epoch)) means[record] += 1.0 / kEpochs;
  }
  for (std::size_t record = 0; record < due.size(); ++record)
    EXPECT_NEAR(means[record], due[record], 0.02) << record;
}

TEST(EpochDraw, NoPeriodOfTheRowsShowsInAnyEpoch) {
  constexpr std::int64_t kSamples = 512;
  for (const std::int64_t stride : {2, 3, 8, 10, 60}) {
    const std::int64_t count = kSamples * stride;
    for (int epoch = 0; epoch < 4; ++epoch) {
      const Weights weights{std::vector<double>(epoch % 2 * count, 1)};
      const auto records = records_of({count, kSamples, weights}, kSamples, epoch);
      for (std::int64_t period = 2; period <= 10; ++period) {
        const auto hits = std::ranges::count(records, 0, [&](auto row) { return row % period; });
        const double expected = static_cast<double>(kSamples) / period;
        EXPECT_NEAR(hits, expected, 4 * std::sqrt(expected)) << stride << " " << period;
      }
    }
  }
}

TEST(EpochDraw, TheLargestDatasetsNeedNoTable) {
  constexpr std::int64_t kCount = std::int64_t{1} << 56;
  EXPECT_EQ(EpochDraw(kCount - 1, kCount - 1, {}).record_of(1, 0, kCount - 9), kCount - 9);
  EXPECT_EQ(EpochDraw(kCount, 4, {}).record_of(1, 0, 2) >> 54, 2);
  EXPECT_EQ(EpochDraw(3, kCount, {{1, 0, 1}}).record_of(1, 0, kCount / 2), 2);
}

}  // namespace
}  // namespace headrace

#pragma once

#include <cstdint>
#include <vector>

#include "core/random.h"
#include "core/system/cancellation.h"

namespace headrace {

// How often each record appears in an epoch, relative to the others.
struct Weights {
  // Neighbouring records that weigh the same.
  struct Run {
    std::int64_t count = 0;
    double weight = 0;
  };

  // One of these two is set, unless all weigh the same.
  std::vector<double> of_record{};
  std::vector<Run> runs{};
  // If the records are sorted by group, such as by class or source, this has the first record of
  // each group but the first. Otherwise it is empty.
  std::vector<std::int64_t> group_starts{};
};

// Scales `weights`, or ones if there are none, so that the records of group g together weigh
// `shares[g]`. Without shares, all groups that have records weigh the same.
Weights weigh_groups(const std::vector<std::int32_t>& group_of_record,
                     const std::vector<double>& shares, const Cancellation& cancellation,
                     std::vector<double> weights = {});

// The same for records that are sorted by group, in memory that does not grow with their number.
Weights weigh_runs(const std::vector<std::int64_t>& counts, const std::vector<double>& shares);

// Chooses the records of a weighted or partial epoch. Each record, and each group, appears as often
// as its weight says, rounded up or down. A higher sample id never stands for an earlier record.
class EpochDraw {
 public:
  // Throws GraphError unless the weights add up to a positive number.
  EpochDraw(std::int64_t record_count, std::int64_t sample_count, Weights weights);

  // Takes time in proportion to the logarithm of the record count.
  std::int64_t record_of(std::uint64_t seed, std::int64_t epoch, std::int64_t sample_id) const;
  // How many sample ids stand for the records before `record`.
  std::int64_t samples_before(std::uint64_t seed, std::int64_t epoch, std::int64_t record) const;

 private:
  // From record `first` on, the sum of the weights grows by `step` with each record.
  struct Slope {
    std::int64_t first = 0;
    double sum = 0;
    double step = 0;
  };

  void add_slopes(const std::vector<Weights::Run>& runs);
  double weight_before(std::int64_t record) const;
  // How many of the `samples` of the records [first, end) go to those before `middle`.
  std::int64_t left_share(std::uint64_t seed, std::int64_t epoch, std::int64_t first,
                          std::int64_t middle, std::int64_t end, std::int64_t samples) const;
  // How many of the epoch's samples the records before `record` are due together, times `unit_`.
  __uint128_t due_before(std::int64_t record) const;
  std::int64_t split(std::int64_t first, std::int64_t end) const;

  std::int64_t record_count_;
  std::int64_t sample_count_;
  std::int64_t unit_;
  std::vector<double> weight_sums_;
  std::vector<Slope> slopes_;  // In place of those sums, for runs.
  double total_weight_ = 0;    // 0 if all weigh the same.
  std::vector<std::int64_t> group_starts_;
};

}  // namespace headrace

#pragma once

#include <cstdint>
#include <vector>

#include "core/random.h"
#include "core/system/cancellation.h"

namespace headrace {

// How often each record appears in an epoch, relative to the others.
struct Weights {
  std::vector<double> of_record{};  // Empty if all weigh the same.
  // If the records are sorted by group, such as by class or source, this has the first record of
  // each group but the first. Otherwise it is empty.
  std::vector<std::int64_t> group_starts{};
};

// Scales `weights`, or ones if there are none, so that the records of group g together weigh
// `shares[g]`. Without shares, all groups that have records weigh the same.
Weights weigh_groups(const std::vector<std::int32_t>& group_of_record,
                     const std::vector<double>& shares, const Cancellation& cancellation,
                     std::vector<double> weights = {});

// Chooses the records of a weighted or partial epoch. Each record, and each group, appears as often
// as its weight says, rounded up or down. A higher sample id never stands for an earlier record.
class EpochDraw {
 public:
  // Throws GraphError unless the weights add up to a positive number.
  EpochDraw(std::int64_t record_count, std::int64_t sample_count, Weights weights);

  // Takes time in proportion to the logarithm of the record count.
  std::int64_t record_of(std::uint64_t seed, std::int64_t epoch, std::int64_t sample_id) const;

 private:
  // How many of the epoch's samples the records before `record` are due together, times `unit_`.
  __uint128_t due_before(std::int64_t record) const;
  std::int64_t split(std::int64_t first, std::int64_t end) const;

  std::int64_t record_count_;
  std::int64_t sample_count_;
  std::int64_t unit_;
  std::vector<double> weight_sums_;
  std::vector<std::int64_t> group_starts_;
};

}  // namespace headrace

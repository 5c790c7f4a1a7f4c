#pragma once

#include <cstdint>
#include <vector>

#include "core/random.h"
#include "core/system/cancellation.h"

namespace headrace {

// How often each record comes, relative to the others.
struct Weights {
  std::vector<double> of_record{};  // Empty if all weigh the same.
  // If the records are sorted into classes or sources: where each but the first starts.
  std::vector<std::int64_t> group_starts{};
};

// Scales `weights`, or ones if there are none, so that the records of group g together weigh
// `shares[g]`. Without shares, all groups that have records weigh the same.
Weights weigh_groups(const std::vector<std::int32_t>& group_of_record,
                     const std::vector<double>& shares, const Cancellation& cancellation,
                     std::vector<double> weights = {});

// Chooses the records of a weighted or partial epoch. Each record, and each group, comes as often
// as its weight says, to within one. Samples keep the order of their records.
class EpochDraw {
 public:
  // Throws GraphError unless the weights add up to a positive number.
  EpochDraw(std::int64_t record_count, std::int64_t sample_count, Weights weights);

  // Takes time in proportion to the logarithm of the record count.
  std::int64_t record_of(std::uint64_t seed, std::int64_t epoch, std::int64_t sample_id) const;

 private:
  // The samples that the records before this one are due, times `unit_`.
  __uint128_t due_before(std::int64_t record) const;
  std::int64_t split(std::int64_t first, std::int64_t end) const;

  std::int64_t record_count_;
  std::int64_t sample_count_;
  std::int64_t unit_;
  std::vector<double> weight_sums_;
  std::vector<std::int64_t> group_starts_;
};

}  // namespace headrace

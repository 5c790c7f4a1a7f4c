// Weights say how many of an epoch's samples each record is due, which is rarely a whole number.
// This file rounds those numbers at random, by dealing the samples down a binary tree over the
// records. Say that four records are due 0.5, 0.9, 1.2 and 0.4 of three samples.
//
//   1. The halves are due 1.4 and 1.6. Each takes one sample, and the third goes left with a
//      chance of 0.4. Say that it does: the left half has two samples, and the right half one.
//   2. The first two records are due 0.5 and 0.9 and have two samples, so each takes one.
//   3. The last two are due 1.2 and 0.4 and have one sample, which the third record must take.
//
// Every part of the tree gets what it is due, rounded up or down, and exactly that on average. Each
// split has a random draw of its own. Taking evenly spaced records would be simpler, but in a
// dataset that repeats a pattern it could pick the same kind of record every time. Finding a
// sample's record follows one path from the root, so nothing is stored for an epoch.

#include "graph/order/epoch_draw.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/error.h"
#include "core/hash.h"

namespace headrace {
namespace {

// With weights, what a record is due is kept in fixed point, with this many units to a sample.
// `deal` needs twice this number to fit in an int64.
constexpr std::int64_t kWeightedUnit = std::int64_t{1} << 61;

// How many of `samples` go to the left one of two parts, which are due `left` and `right` units.
std::int64_t deal(std::int64_t samples, __uint128_t left, __uint128_t right, std::int64_t unit,
                  RandomStream random) {
  const auto left_whole = static_cast<std::int64_t>(left / unit);
  const std::int64_t spare = samples - left_whole - static_cast<std::int64_t>(right / unit);
  if (spare != 1) return left_whole + spare / 2;
  const auto left_rest = static_cast<std::int64_t>(left % unit);
  const auto right_rest = static_cast<std::int64_t>(right % unit);
  const std::int64_t rests = left_rest + right_rest;
  // One sample is spare, and either part could take it. If their fractions add up to more than one,
  // there are also epochs with two to spare, in which both are rounded up. The chances here allow
  // for those, so that each part still gets its due on average.
  const bool goes_left = rests <= unit ? random.below(rests) < left_rest
                                       : random.below(2 * unit - rests) < unit - right_rest;
  return left_whole + (goes_left ? 1 : 0);
}

}  // namespace

Weights weigh_groups(const std::vector<std::int32_t>& group_of_record,
                     const std::vector<double>& shares, const Cancellation& cancellation,
                     std::vector<double> weights) {
  weights.resize(group_of_record.size(), 1);
  std::map<std::int32_t, double> totals;
  std::vector<std::int64_t> starts;
  for (std::int64_t record = 0; record < std::ssize(weights); ++record) {
    cancellation.check();
    totals[group_of_record[record]] += weights[record];
    // The starts are of use only if each group is one run of records. Once there are as many starts
    // as groups, some group has come back, so the list is dropped below.
    if (record > 0 && group_of_record[record] != group_of_record[record - 1] &&
        starts.size() < totals.size())
      starts.push_back(record);
  }
  if (starts.size() >= totals.size()) starts.clear();
  for (auto& [group, total] : totals) {
    if (!shares.empty() && (group < 0 || group >= std::ssize(shares)))
      throw GraphError(
          fmt::format("there are {} weights, so label {} has none", shares.size(), group));
    if (total > 0) total = (shares.empty() ? 1 : shares[group]) / total;
  }
  for (std::size_t record = 0; record < weights.size(); ++record) {
    cancellation.check();
    weights[record] *= totals[group_of_record[record]];
  }
  return {.of_record = std::move(weights), .group_starts = std::move(starts)};
}

Weights weigh_runs(const std::vector<std::int64_t>& counts, const std::vector<double>& shares) {
  Weights weights;
  std::int64_t start = 0;
  for (std::size_t group = 0; group < counts.size(); start += counts[group++]) {
    if (counts[group] == 0) continue;
    if (start > 0) weights.group_starts.push_back(start);
    weights.runs.push_back({counts[group], shares[group] / static_cast<double>(counts[group])});
  }
  return weights;
}

EpochDraw::EpochDraw(std::int64_t record_count, std::int64_t sample_count, Weights weights)
    : record_count_(record_count),
      sample_count_(sample_count),
      unit_(weights.of_record.empty() && weights.runs.empty() ? record_count : kWeightedUnit),
      weight_sums_(std::move(weights.of_record)),
      group_starts_(std::move(weights.group_starts)) {
  std::partial_sum(weight_sums_.begin(), weight_sums_.end(), weight_sums_.begin());
  add_slopes(weights.runs);
  if (weight_sums_.empty() && slopes_.empty()) return;
  total_weight_ = weight_before(record_count);
  if (!std::isnormal(total_weight_))
    throw GraphError(fmt::format("the weights of its samples add up to {}", total_weight_));
}

// The draws depend on the last bit of each sum, so runs must give the sums that adding record by
// record does, with all its rounding. Between two powers of two, every sum is rounded to the same
// grid. Once two additions in a row have moved the sum equally far there, all further ones do. So a
// run needs only a few slopes for each doubling of the sum.
void EpochDraw::add_slopes(const std::vector<Weights::Run>& runs) {
  std::int64_t record = 0;
  double sum = 0;
  for (const auto [count, weight] : runs) {
    for (const std::int64_t end = record + count; record < end && std::isfinite(sum);) {
      const double next = sum + weight;
      const double step = next - sum;
      std::int64_t length = step == 0 ? end - record : 1;
      if (step > 0 && sum > 0 && (next + weight) - next == step) {
        const double room = (std::ldexp(1.0, std::ilogb(sum) + 1) - sum) / step - 2;
        length = std::max<std::int64_t>(1, std::min<double>(room, end - record));
      }
      slopes_.push_back({record, sum, step});
      sum = length == 1 ? next : sum + static_cast<double>(length) * step;
      record += length;
    }
  }
  if (!runs.empty()) slopes_.push_back({record, sum, 0});
}

double EpochDraw::weight_before(std::int64_t record) const {
  if (slopes_.empty()) return weight_sums_[record - 1];
  const Slope& slope = *std::prev(std::ranges::upper_bound(slopes_, record, {}, &Slope::first));
  return slope.sum + static_cast<double>(record - slope.first) * slope.step;
}

__uint128_t EpochDraw::due_before(std::int64_t record) const {
  if (total_weight_ == 0 || record == 0) return static_cast<__uint128_t>(record) * sample_count_;
  const double share = weight_before(record) / total_weight_;
  return static_cast<__uint128_t>(share * kWeightedUnit) * sample_count_;
}

// Where the tree divides the records [first, end). It divides between groups while the range has
// several, so that each group is a subtree and its total is also right to within one sample.
std::int64_t EpochDraw::split(std::int64_t first, std::int64_t end) const {
  const auto from = std::ranges::upper_bound(group_starts_, first);
  const auto to = std::ranges::lower_bound(group_starts_, end);
  return from < to ? from[(to - from) / 2] : std::midpoint(first, end);
}

std::int64_t EpochDraw::left_share(std::uint64_t seed, std::int64_t epoch, std::int64_t first,
                                   std::int64_t middle, std::int64_t end,
                                   std::int64_t samples) const {
  // The key leaves out the reader's name, so that readers which advance together choose the same
  // records.
  const RandomKey key{seed, hash64("headrace.sampling")};
  const __uint128_t due = due_before(middle);
  return deal(samples, due - due_before(first), due_before(end) - due, unit_, {key, epoch, middle});
}

std::int64_t EpochDraw::samples_before(std::uint64_t seed, std::int64_t epoch,
                                       std::int64_t record) const {
  if (record == record_count_) return sample_count_;
  std::int64_t before = 0;
  for (std::int64_t first = 0, end = record_count_, samples = sample_count_; first < record;) {
    const std::int64_t middle = split(first, end);
    const std::int64_t left = left_share(seed, epoch, first, middle, end, samples);
    if (record < middle) {
      end = middle;
      samples = left;
    } else {
      first = middle;
      samples -= left;
      before += left;
    }
  }
  return before;
}

std::int64_t EpochDraw::record_of(std::uint64_t seed, std::int64_t epoch,
                                  std::int64_t sample_id) const {
  std::int64_t first = 0;
  std::int64_t end = record_count_;
  for (std::int64_t samples = sample_count_, place = sample_id; end - first > 1;) {
    const std::int64_t middle = split(first, end);
    const std::int64_t left = left_share(seed, epoch, first, middle, end, samples);
    if (place < left) {
      end = middle;
      samples = left;
    } else {
      first = middle;
      samples -= left;
      place -= left;
    }
  }
  return first;
}

}  // namespace headrace

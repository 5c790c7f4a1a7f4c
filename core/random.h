#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace headrace {

// Selects one sequence of random numbers, by a seed and the hash of a name such as an operator's.
struct RandomKey {
  std::uint64_t seed = 0;
  std::uint64_t name_hash = 0;
};

// The draws of one key for one sample in one epoch. Philox is counter-based, so no draw depends on
// any other sample, thread or batch. The distributions are ours because those of the standard
// library differ between implementations. Checkpoints rely on all of this never changing.
class RandomStream {
 public:
  RandomStream(RandomKey key, std::int64_t epoch, std::int64_t sample_id)
      : key_(key), epoch_(epoch), sample_id_(sample_id) {}

  std::uint64_t bits();
  // In [0, 1).
  double uniform();
  double uniform(double low, double high) { return low + (high - low) * uniform(); }
  // In [0, bound); `bound` is positive.
  std::int64_t below(std::int64_t bound);
  // Mean 0, standard deviation 1.
  double normal();
  // Shares that add up to 1, one for each of `alphas`. With two, the first has a beta distribution.
  std::vector<double> dirichlet(const std::vector<double>& alphas);
  double beta(double alpha, double beta);
  std::int64_t poisson(double mean);
  // 0 to `count` - 1, in a random order.
  std::vector<std::int64_t> permutation(std::int64_t count);
  // An index, drawn in proportion to `weights`, of which one must be positive.
  std::int64_t weighted(const std::vector<double>& weights);

 private:
  double log_gamma(double shape);

  RandomKey key_;
  std::uint64_t epoch_;
  std::uint64_t sample_id_;
  std::uint64_t drawn_ = 0;
  std::array<std::uint64_t, 4> block_{};
};

}  // namespace headrace

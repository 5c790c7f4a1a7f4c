#include "core/random.h"

#include <Random123/philox.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace headrace {

std::uint64_t RandomStream::bits() {
  const std::uint64_t lane = drawn_ % block_.size();
  if (lane == 0) {
    const auto block = r123::Philox4x64()({{drawn_ / block_.size(), sample_id_, epoch_, 0}},
                                          {{key_.seed, key_.name_hash}});
    std::copy(block.begin(), block.end(), block_.begin());
  }
  ++drawn_;
  return block_[lane];
}

double RandomStream::uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

std::int64_t RandomStream::below(std::int64_t bound) {
  const auto range = static_cast<std::uint64_t>(bound);
  const std::uint64_t uneven = -range % range;  // Draws below this would favour small results.
  std::uint64_t draw = bits();
  while (draw < uneven) draw = bits();
  return static_cast<std::int64_t>(draw % range);
}

double RandomStream::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

// Draws from a gamma distribution, and returns the logarithm, since for a small `shape` the draw
// itself is too near 0 for a double. The method is from Marsaglia and Tsang, "A simple method for
// generating gamma variables", 2000.
double RandomStream::log_gamma(double shape) {
  const double d = shape + 1 - 1.0 / 3;
  while (true) {
    const double x = normal();
    const double root = 1 + x / std::sqrt(9 * d);
    const double v = root * root * root;
    if (v > 0 && std::log(1 - uniform()) < x * x / 2 + d - d * v + d * std::log(v))
      return std::log(d * v) + std::log(1 - uniform()) / shape;
  }
}

double RandomStream::beta(double alpha, double beta) {
  const double first = log_gamma(alpha);
  return 1 / (1 + std::exp(log_gamma(beta) - first));
}

std::vector<double> RandomStream::dirichlet(const std::vector<double>& alphas) {
  std::vector<double> shares = alphas;
  for (double& share : shares) share = log_gamma(share);
  const double largest = std::ranges::max(shares);
  for (double& share : shares) share = std::exp(share - largest);
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share /= total;
  return shares;
}

// A large mean is cut down by drawing the time of a late arrival, and then counting those before it
// as Knuth does in "Seminumerical Algorithms", 3.4.1. Past a million, it is as good as normal.
std::int64_t RandomStream::poisson(double mean) {
  if (mean > 1e6) return std::llround(std::min(mean + std::sqrt(mean) * normal(), 1e18));
  std::int64_t count = 0;
  while (mean > 32) {
    std::int64_t arrivals = std::llround(mean * 7 / 8);
    double time = std::exp(log_gamma(static_cast<double>(arrivals)));
    if (time < mean) {
      count += arrivals;
      mean -= time;
      continue;
    }
    // That one came too late. Each step back is the latest of those that are left.
    while (time >= mean && --arrivals > 0)
      time *= std::pow(uniform(), 1 / static_cast<double>(arrivals));
    return count + arrivals;
  }
  const double least = std::exp(-mean);
  double product = uniform();
  for (; product > least; ++count) product *= uniform();
  return count;
}

std::vector<std::int64_t> RandomStream::permutation(std::int64_t count) {
  std::vector<std::int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (; count > 1; --count) std::swap(order[count - 1], order[below(count)]);
  return order;
}

std::int64_t RandomStream::weighted(const std::vector<double>& weights) {
  double left = uniform() * std::accumulate(weights.begin(), weights.end(), 0.0);
  std::int64_t chosen = 0;
  for (std::int64_t index = 0; index < std::ssize(weights) && left >= 0; ++index) {
    if (weights[index] > 0) chosen = index;
    left -= weights[index];
  }
  return chosen;
}

}  // namespace headrace

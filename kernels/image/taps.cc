#include "kernels/image/taps.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace headrace {
namespace {

double radius_of(FilterKind kind) {
  if (kind == FilterKind::linear) return 1;
  return kind == FilterKind::cubic ? 2 : 3;
}

double sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

double response(FilterKind kind, double offset) {
  const double x = std::abs(offset);
  if (x >= radius_of(kind)) return 0;
  if (kind == FilterKind::linear) return 1 - x;
  if (kind == FilterKind::lanczos) return sinc(x) * sinc(x / 3);
  // Keys' cubic with a = -1/2.
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : -0.5 * (((x - 5) * x + 8) * x - 4);
}

double scale_of(const AxisRecipe& axis) {
  return (axis.box_end - axis.box_begin) / static_cast<double>(axis.scaled_size);
}

std::int64_t slot_of(const AxisRecipe& axis, std::int64_t index) {
  return axis.flipped ? axis.size - 1 - index : index;
}

void fill_nearest(const AxisRecipe& axis, Filter filter, Taps& taps) {
  taps.stride = 1;
  taps.all_weights.assign(axis.size, 1);
  // The centre is summed step by step, as in Pillow. A product would round differently, and would
  // pick the neighbouring pixel where a centre lies on an edge.
  const double scale = scale_of(axis);
  double center = axis.box_begin + scale / 2;
  for (std::int64_t index = -axis.begin; index < axis.size; ++index, center += scale) {
    if (index < 0) continue;
    // PyTorch finds the edge in float32.
    const float edge = static_cast<float>(axis.begin + index) * static_cast<float>(scale);
    const double place = filter.takes_first_edge ? axis.box_begin + edge : center;
    taps.first[slot_of(axis, index)] = static_cast<std::int32_t>(
        std::clamp(place, 0.0, static_cast<double>(axis.source_size - 1)));
  }
}

void fill_filtered(const AxisRecipe& axis, Filter filter, Taps& taps) {
  const double scale = scale_of(axis);
  const double stretch = filter.antialias ? std::max(scale, 1.0) : 1.0;
  const double shrink = 1 / stretch;
  const double reach = radius_of(filter.kind) * stretch;
  taps.stride = std::min(axis.source_size, 2 * static_cast<std::int64_t>(std::ceil(reach)) + 1);
  taps.all_weights.resize(axis.size * taps.stride);
  for (std::int64_t index = 0; index < axis.size; ++index) {
    const double center =
        std::clamp(axis.box_begin + (static_cast<double>(axis.begin + index) + 0.5) * scale, 0.0,
                   static_cast<double>(axis.source_size));
    const auto edge = [&](double place) {
      return static_cast<std::int32_t>(
          std::clamp(place + 0.5, 0.0, static_cast<double>(axis.source_size)));
    };
    const std::int64_t slot = slot_of(axis, index);
    const std::int32_t first = edge(center - reach);
    taps.first[slot] = first;
    taps.count[slot] = edge(center + reach) - first;
    const std::span<double> weights(&taps.all_weights[slot * taps.stride], taps.count[slot]);
    double total = 0;
    std::int32_t pixel = first;
    for (double& weight : weights) {
      weight = response(filter.kind, (pixel++ - center + 0.5) * shrink);
      total += weight;
    }
    const auto add_to_edge = [&](std::int32_t outside, int step, double& weight) {
      for (; std::abs(outside - center + 0.5) < reach; outside += step) {
        const double more = response(filter.kind, (outside - center + 0.5) * shrink);
        weight += more;
        total += more;
      }
    };
    if (filter.repeats_edge && first == 0) add_to_edge(-1, -1, weights.front());
    if (filter.repeats_edge && pixel == axis.source_size) add_to_edge(pixel, 1, weights.back());
    for (double& weight : weights) weight /= total;
  }
}

}  // namespace

Taps make_taps(const AxisRecipe& axis, Filter filter) {
  Taps taps{.first = std::vector<std::int32_t>(axis.size),
            .count = std::vector<std::int32_t>(axis.size, 1),
            .is_flipped = axis.flipped};
  if (filter.kind == FilterKind::nearest) {
    fill_nearest(axis, filter, taps);
  } else {
    fill_filtered(axis, filter, taps);
  }
  const std::int64_t highest = slot_of(axis, axis.size - 1);
  const std::int32_t lowest_pixel = taps.first[slot_of(axis, 0)];
  taps.source_begin = axis.source_begin + lowest_pixel;
  taps.source_size = taps.first[highest] + taps.count[highest] - lowest_pixel;
  for (std::int32_t& first : taps.first) first -= lowest_pixel;
  return taps;
}

Sampling read_source(const ImageRecipe& recipe, ImageSource& source, BufferPool& pool) {
  const AxisRecipe& x = recipe.x;
  const AxisRecipe& y = recipe.y;
  if (!recipe.filter)
    return {source.read({x.begin, y.begin, x.size, y.size}, pool).flipped(x.flipped, y.flipped)};
  Sampling::BothTaps taps{make_taps(x, *recipe.filter), make_taps(y, *recipe.filter)};
  const Region needed = region_of(taps.columns, taps.rows);
  return {source.read(needed, pool), std::move(taps)};
}

}  // namespace headrace

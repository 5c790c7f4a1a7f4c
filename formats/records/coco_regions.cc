#include "formats/records/coco_regions.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "core/error.h"

namespace headrace {
namespace {

void set_pixel(const ImageView& mask, std::int64_t x, std::int64_t y, std::int32_t label) {
  *reinterpret_cast<std::int32_t*>(mask.at(x, y)) = label;
}

// Calls `visit(begin, end)` for each run inside the object. Pixels are numbered down the columns.
template <typename Visit>
void visit_runs(const RunLengths& runs, const Visit& visit) {
  std::int64_t place = 0;
  for (bool is_inside = false; const std::uint32_t count : runs.counts) {
    if (is_inside && count > 0) visit(place, place + count);
    place += count;
    is_inside = !is_inside;
  }
}

}  // namespace

// A letter is '0' plus six bits: five of a signed number, the lowest first, and one that says that
// more follow. From the fourth on, a number is the difference from the count two places earlier. So
// "5:6O" holds 5, 10, 6 and -1, which are the counts 5, 10, 6 and 9.
std::vector<std::uint32_t> unpack_counts(std::string_view text) {
  constexpr int kMostBits = 35;
  std::vector<std::uint32_t> counts;
  std::int64_t number = 0;
  int bits = 0;
  for (const char letter : text) {
    const int code = letter - '0';
    if (code < 0 || code > 63 || bits == kMostBits)
      throw SampleError("its compressed run lengths are damaged");
    number |= std::int64_t{code & 31} << bits;
    bits += 5;
    if ((code & 32) != 0) continue;
    if ((code & 16) != 0) number -= std::int64_t{1} << bits;
    if (counts.size() > 2) number += counts[counts.size() - 2];
    if (!std::in_range<std::uint32_t>(number)) throw SampleError("a run length is out of range");
    counts.push_back(static_cast<std::uint32_t>(number));
    number = bits = 0;
  }
  if (bits > 0) throw SampleError("its compressed run lengths are cut short");
  return counts;
}

std::array<float, 4> bounds_of(const std::vector<Polygon>& polygons,
                               const std::vector<RunLengths>& run_lengths) {
  constexpr float kFar = std::numeric_limits<float>::max();
  std::array edges = {kFar, kFar, -kFar, -kFar};
  const auto include = [&](auto x, auto y) {
    const auto column = static_cast<float>(x);
    const auto row = static_cast<float>(y);
    edges = {std::min(edges[0], column), std::min(edges[1], row), std::max(edges[2], column),
             std::max(edges[3], row)};
  };
  for (const Polygon& polygon : polygons) {
    for (std::size_t index = 0; index < polygon.size(); index += 2)
      include(polygon[index], polygon[index + 1]);
  }
  for (const RunLengths& runs : run_lengths) {
    const std::int64_t height = runs.height;
    if (height == 0) throw SampleError("its run lengths have no 'size'");
    visit_runs(runs, [&](std::int64_t begin, std::int64_t end) {
      const std::int64_t last = end - 1;
      const bool wraps = begin / height != last / height;
      include(begin / height, wraps ? 0 : begin % height);
      include(last / height + 1, wraps ? height : last % height + 1);
    });
  }
  if (edges[0] == kFar) return {};
  return {edges[0], edges[1], edges[2] - edges[0], edges[3] - edges[1]};
}

void fill_region(const Polygon& polygon, std::int32_t label, const ImageView& mask) {
  const auto first_centre = [](double from, std::int64_t size) {
    return static_cast<std::int64_t>(std::clamp<double>(std::ceil(from - 0.5), 0, size));
  };
  const auto [width, height, channels] = mask.extent;
  std::vector<std::pair<std::int64_t, std::int64_t>> crossings;  // Row and column.
  for (std::size_t from = 0; from < polygon.size(); from += 2) {
    const std::size_t to = (from + 2) % polygon.size();
    const double x = polygon[from];
    const double y = polygon[from + 1];
    const auto [top, bottom] = std::minmax(polygon[from + 1], polygon[to + 1]);
    for (auto row = first_centre(top, height); row < first_centre(bottom, height); ++row) {
      const double share = (static_cast<double>(row) + 0.5 - y) / (polygon[to + 1] - y);
      crossings.emplace_back(row, first_centre(x + share * (polygon[to] - x), width));
    }
  }
  std::ranges::sort(crossings);
  for (std::size_t index = 0; index < crossings.size(); index += 2) {
    const auto [row, left] = crossings[index];
    for (std::int64_t x = left; x < crossings[index + 1].second; ++x)
      set_pixel(mask, x, row, label);
  }
}

void fill_region(const RunLengths& runs, std::int32_t label, const ImageView& mask) {
  const Extent size = mask.extent;
  if (runs.width > 0 && (runs.width != size.width || runs.height != size.height)) {
    throw SampleError(
        fmt::format("the run-length mask of an object is {}x{}, but its image is {}x{}", runs.width,
                    runs.height, size.width, size.height));
  }
  const auto total = std::accumulate(runs.counts.begin(), runs.counts.end(), std::int64_t{0});
  if (total > size.width * size.height) {
    throw SampleError(
        fmt::format("the run lengths of an object cover {} pixels of an image of {}x{}", total,
                    size.width, size.height));
  }
  visit_runs(runs, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t place = begin; place < end; ++place)
      set_pixel(mask, place / size.height, place % size.height, label);
  });
}

}  // namespace headrace

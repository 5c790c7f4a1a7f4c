#include "operators/tensor/window.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "operators/schema_parts.h"

namespace headrace {
namespace {

constexpr double kFarthest = 1e12;
constexpr std::array kBounds = {"start", "end", "shape"};

}  // namespace

Window::Window(const BoundNode& node, std::vector<int> axes, std::string prefix)
    : node_(node),
      axes_(std::move(axes)),
      prefix_(std::move(prefix)),
      policy_(node.choice<Policy>("out_of_bounds_policy")) {}

std::vector<ArgumentSpec> Window::arguments(const std::string& prefix) {
  const auto place = [&](const char* name, const char* doc) {
    return arg::integers(prefix + name, doc).within(-kFarthest, kFarthest).per_sample();
  };
  const auto share = [&](const char* name) {
    return arg::reals("rel_" + prefix + name, "The same, as shares of the extents.").per_sample();
  };
  return {place("start", "The window's first place; by default 0."),
          share("start"),
          place("end", "The place after its last; by default the extent."),
          share("end"),
          place("shape", "Its extents.").within(0, kFarthest),
          share("shape"),
          arg::text("out_of_bounds_policy", "What to do if the window reaches outside.", "error")
              .one_of({"error", "pad", "trim_to_shape"})};
}

bool Window::is_given_by_arguments() const {
  return std::ranges::any_of(kBounds, [&](const char* name) {
    return node_.has(absolute(name)) || node_.has(relative(name));
  });
}

Shape Window::infer(Shape shape) const {
  node_.exclude_each_other({absolute("start"), relative("start")});
  node_.exclude_each_other(
      {absolute("end"), relative("end"), absolute("shape"), relative("shape")});
  for (const char* bound : kBounds) {
    for (const std::string& name : {absolute(bound), relative(bound)}) {
      if (node_.length_of(name) > 0)
        one_each(std::vector<double>(node_.length_of(name)), std::ssize(axes_), name, "axes");
    }
  }
  const std::vector<std::int64_t> sizes = node_.list<std::int64_t>(absolute("shape"));
  const bool is_known = !sizes.empty() && policy_ != Policy::trim_to_shape;
  for (std::size_t index = 0; index < axes_.size(); ++index)
    shape[axes_[index]] = is_known ? sizes[index % sizes.size()] : kVaries;
  return shape;
}

Window::Range Window::range(const SampleContext& sample, std::size_t index,
                            std::int64_t extent) const {
  const auto whole = static_cast<double>(extent);
  const auto pick = [&](std::vector<double> values, const std::string& name) {
    return one_each(std::move(values), std::ssize(axes_), name, "axes")[index];
  };
  const auto given = [&](const char* name, int input,
                         const char* normalized) -> std::optional<double> {
    if (input > 0 && input < sample.input_count()) {
      const bool is_share = is_float(sample.input(input).dtype()) && node_.flag(normalized);
      return pick(node_.spec(relative(name)).numbers_of(sample.input(input)), name) *
             (is_share ? whole : 1);
    }
    if (node_.has(absolute(name))) return pick(sample.numbers(absolute(name)), absolute(name));
    if (node_.has(relative(name)))
      return pick(sample.numbers(relative(name)), relative(name)) * whole;
    return std::nullopt;
  };
  const double start = given("start", 1, "normalized_anchor").value_or(0);
  const std::optional<double> size = given("shape", 2, "normalized_shape");
  const double stop = size ? start + *size : given("end", 0, "").value_or(whole);
  const auto rounded = [](double place) {
    return std::llround(std::clamp(place, -kFarthest, kFarthest));
  };
  std::int64_t begin = rounded(start);
  std::int64_t end = node_.has(absolute("shape")) ? begin + rounded(*size) : rounded(stop);
  if (end < begin)
    throw SampleError(fmt::format("the window ends at {}, before its start at {}", end, begin));
  if (policy_ == Policy::error && (begin < 0 || end > extent)) {
    throw SampleError(
        fmt::format("the window from {} to {} does not fit axis {}, of extent {}; set "
                    "out_of_bounds_policy to allow it",
                    begin, end, axes_[index], extent));
  }
  if (policy_ == Policy::trim_to_shape) {
    begin = std::clamp<std::int64_t>(begin, 0, extent);
    end = std::clamp<std::int64_t>(end, 0, extent);
  }
  return {begin, end - begin};
}

}  // namespace headrace

#include "operators/expression/subscript.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/system/text.h"
#include "graph/build/meaning.h"

namespace headrace {
namespace {

constexpr int kMostIndexInputs = 3 * limits::kRank;

std::vector<std::string_view> split_at(char separator, std::string_view text) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos;
       text.remove_prefix(end + 1))
    parts.push_back(trim(text.substr(0, end)));
  parts.push_back(trim(text));
  return parts;
}

}  // namespace

Subscript::Subscript(const BoundNode& node) {
  std::vector<std::string_view> parts = split_at(',', node.text("index"));
  if (parts.back().empty()) parts.pop_back();
  std::optional<std::size_t> ellipsis;
  for (const std::string_view part : parts) {
    if (part != "...") {
      items_.push_back(parse_item(part, node));
    } else if (std::exchange(ellipsis, items_.size())) {
      throw GraphError("an index can have only one '...'");
    }
  }
  const TensorSpec& input = node.inputs[0];
  const auto used =
      std::ssize(items_) - std::ranges::count(items_, Item::Kind::new_axis, &Item::kind);
  if (used > input.shape.rank())
    throw GraphError(fmt::format("{} indices are too many for {}", used, to_string(input)));
  items_.insert(items_.begin() + static_cast<std::ptrdiff_t>(ellipsis.value_or(items_.size())),
                input.shape.rank() - used, Item());
  infer(input);
}

Subscript::Item Subscript::parse_item(std::string_view text, const BoundNode& node) {
  if (lowercase(text) == "none") return {Item::Kind::new_axis};
  const auto bound = [&](std::string_view part) -> Bound {
    if (part.empty()) return {};
    if (const auto number = parse_number<std::int64_t>(part)) return {number};
    const int input = part.starts_with('$') ? parse_number<int>(part.substr(1)).value_or(0) : 0;
    if (input < 1 || input >= std::ssize(node.inputs))
      throw GraphError(fmt::format(
          "'{}' is neither an integer nor one of its inputs after the first, such as $1", part));
    const TensorSpec& spec = node.inputs[input];
    if (spec.shape.rank() > 0 || is_float(spec.dtype) || spec.dtype == DType::boolean)
      throw GraphError(
          fmt::format("an index must be one integer, but input {} is {}", input, to_string(spec)));
    return {.input = input};
  };
  std::vector<std::string_view> parts = split_at(':', text);
  if (text.empty() || parts.size() > 3)
    throw GraphError(fmt::format("'{}' is not an index or a slice", text));
  if (parts.size() == 1) return {Item::Kind::index, bound(parts[0])};
  parts.resize(3);
  return {Item::Kind::slice, bound(parts[0]), bound(parts[1]), bound(parts[2])};
}

Subscript::Range Subscript::range_of(const Item& item, std::int64_t extent,
                                     const std::vector<std::int64_t>& indices) {
  const auto value = [&](const Bound& bound) {
    return bound.input > 0 ? indices[bound.input - 1] : bound.number;
  };
  if (item.kind == Item::Kind::index) {
    const std::int64_t index = value(item.start).value();
    if (index < -extent || index >= extent)
      throw SampleError(fmt::format("index {} is out of range for an axis of {}", index, extent));
    return {index < 0 ? index + extent : index};
  }
  // A longer step would select the same elements, and could overflow the stride.
  const std::int64_t step = std::clamp(value(item.step).value_or(1), -extent - 1, extent + 1);
  if (step == 0) throw SampleError("the step of a slice cannot be zero");
  const std::int64_t least = step > 0 ? 0 : -1;
  const std::int64_t most = extent + least;
  const auto clamped = [&](const Bound& bound, std::int64_t fallback) {
    const std::optional<std::int64_t> index = value(bound);
    return index ? std::clamp(*index < 0 ? *index + extent : *index, least, most) : fallback;
  };
  const std::int64_t start = clamped(item.start, step > 0 ? least : most);
  const std::int64_t distance =
      (clamped(item.stop, step > 0 ? most : least) - start) * (step > 0 ? 1 : -1);
  if (distance <= 0) return {.count = 0};
  return {start, step, (distance - 1) / std::abs(step) + 1};
}

void Subscript::infer(const TensorSpec& input) {
  std::vector<std::int64_t> extents;
  int axis = 0;
  for (const Item& item : items_) {
    if (item.kind == Item::Kind::new_axis) {
      extents.push_back(1);
      continue;
    }
    const bool is_known =
        input.shape[axis] != kVaries && item.start.input + item.stop.input + item.step.input == 0;
    const std::int64_t count = is_known ? range_of(item, input.shape[axis], {}).count : kVaries;
    if (item.kind == Item::Kind::slice) {
      extents.push_back(count);
      if (!input.layout.empty()) result_.layout += input.layout[axis];
    }
    ++axis;
  }
  result_ = {input.dtype, Shape(extents),
             result_.layout.size() == extents.size() ? result_.layout : ""};
  // If the input holds boxes, a step along the last axis may reorder each box's numbers, and the
  // result then no longer has the input's format.
  const bool keeps_columns = items_.empty() || (items_.back().step.number.value_or(1) == 1 &&
                                                items_.back().step.input == 0);
  result_.meaning =
      meaning_after(keeps_columns ? Treatment::moves : Treatment::maps, input, result_);
}

std::pair<Shape, StridedView> Subscript::select(const Tensor& tensor,
                                                const std::vector<std::int64_t>& indices) const {
  Shape shape = result_.shape;
  StridedView view;
  std::int64_t offset = 0;
  std::int64_t stride = size_of(tensor.dtype());
  int input_axis = tensor.shape().rank();
  int output_axis = shape.rank();
  for (std::size_t place = items_.size(); place-- > 0;) {
    const Item& item = items_[place];
    if (item.kind != Item::Kind::index) --output_axis;
    if (item.kind == Item::Kind::new_axis) continue;
    const std::int64_t extent = tensor.shape()[--input_axis];
    const Range range = range_of(item, extent, indices);
    if (item.kind == Item::Kind::slice) shape[output_axis] = range.count;
    offset += range.start * stride;
    view.add_outer({range.count, range.step * stride});
    stride *= extent;
  }
  if (shape.elements() > 0) view.origin = tensor.buffer().get() + offset;
  return {shape, view};
}

Schema subscript_schema() {
  std::vector<int> index_inputs(kMostIndexInputs);
  std::iota(index_inputs.begin(), index_inputs.end(), 1);
  return {
      .name = "subscript",
      .doc =
          "Indexes and slices its first input, as NumPy does. Further inputs are integers "
          "that the index uses. In Python, `x[...]` becomes one.",
      .min_inputs = 1,
      .max_inputs = 1 + kMostIndexInputs,
      .arguments = {arg::text("index",
                              "Such as `0, 2:$1, ::-1, ..., None`, where `$1` is the second input.")
                        .required()},
      .supports_gpu = true,
      .cpu_inputs = index_inputs,
      .light = true,
      .treatment = Treatment::states,
      .infer = [](const BoundNode& node) { return std::vector{Subscript(node).result()}; }};
}

}  // namespace headrace

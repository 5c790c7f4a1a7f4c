#include "graph/build/meaning.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/error.h"

namespace headrace {
namespace {

using enum Meaning;

// Describes what `spec` lacks to have that meaning, for an error message. Null if it lacks nothing.
const char* unmet_need(Meaning meaning, const TensorSpec& spec) {
  const Shape& shape = spec.shape;
  if (meaning == class_label)
    return is_float(spec.dtype) || spec.dtype == DType::boolean ? "integers" : nullptr;
  if (meaning == mask) return shape.rank() < 2 ? "a height and a width" : nullptr;
  if (meaning == text)
    return spec.dtype == DType::uint8 && shape.rank() == 1 ? nullptr : "bytes, uint8[?]";
  if (is_boxes(meaning))
    return shape.rank() == 2 && (shape[1] == 4 || shape[1] == kVaries) ? nullptr : "shape [?, 4]";
  return meaning == per_object && shape.rank() == 0 ? "an axis for the objects" : nullptr;
}

// True if `result` may still have one row for each object of `source`. That is so for `boxes[:,
// 0]`, but not for `boxes[0]` or a sum over the objects.
bool has_rows_of(const TensorSpec& source, const TensorSpec& result) {
  if (source.shape.rank() == 0 || result.shape.rank() == 0) return false;
  return !result.shape.is_fixed() || result.shape[0] == source.shape[0];
}

}  // namespace

std::vector<std::string> meaning_names() {
  std::vector<std::string> names;
  for (int index = 0; index <= static_cast<int>(boxes_ltrb_ratio); ++index)
    names.emplace_back(name_of(static_cast<Meaning>(index)));
  return names;
}

Meaning meaning_named(const std::string& name) {
  const std::vector<std::string> names = meaning_names();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw GraphError(fmt::format("there is no meaning '{}'", name));
  return static_cast<Meaning>(found - names.begin());
}

void check_meaning(const TensorSpec& spec) {
  if (const char* need = unmet_need(spec.meaning, spec)) {
    throw GraphError(fmt::format("the meaning '{}' needs {}, but the data is {}",
                                 name_of(spec.meaning), need, to_string(spec)));
  }
}

Meaning meaning_after(Treatment treatment, const TensorSpec& source, const TensorSpec& result) {
  const Meaning meaning = source.meaning;
  if (meaning == text) return none;  // Cut, padded or changed, its bytes are just numbers.
  const bool fits = unmet_need(meaning, result) == nullptr;
  if (is_per_object(meaning)) {
    if (!has_rows_of(source, result)) return none;
    return treatment == Treatment::moves && fits ? meaning : per_object;
  }
  return fits && treatment != Treatment::changes ? meaning : none;
}

Meaning meaning_of_elementwise(const std::vector<TensorSpec>& operands, const TensorSpec& result) {
  for (const TensorSpec& operand : operands) {
    if (is_per_object(operand.meaning)) return meaning_after(Treatment::maps, operand, result);
  }
  // `mask - 1` is a mask, but `image * mask` is not. So a meaning survives only if each other
  // operand has it too, or is a mere parameter: one number for a label, and otherwise at most a
  // vector.
  for (const TensorSpec& operand : operands) {
    const auto is_alike_or_parameter = [&](const TensorSpec& other) {
      if (other.meaning == operand.meaning) return true;
      return operand.meaning == class_label ? other.shape.is_fixed() && other.shape.elements() == 1
                                            : other.shape.rank() < 2;
    };
    if (operand.meaning != none && std::ranges::all_of(operands, is_alike_or_parameter))
      return meaning_after(Treatment::maps, operand, result);
  }
  return none;
}

Meaning meaning_of_joined(const std::vector<TensorSpec>& parts, const TensorSpec& result) {
  const Meaning first = parts.front().meaning;
  if (std::ranges::count(parts, first, &TensorSpec::meaning) == std::ssize(parts))
    return meaning_after(Treatment::moves, parts.front(), result);
  const auto rows = std::ranges::find_if(parts, is_per_object, &TensorSpec::meaning);
  return rows == parts.end() ? none : meaning_after(Treatment::changes, *rows, result);
}

Meaning common_meaning(Meaning first, Meaning second) {
  if (first == second) return first;
  if (is_boxes(first) && is_boxes(second)) {
    throw GraphError(fmt::format("it would mix {} with {}; give both one format", name_of(first),
                                 name_of(second)));
  }
  if (is_per_object(first) || is_per_object(second)) return per_object;
  // The side without a meaning is taken to be a stand-in, such as a constant for a missing label or
  // mask, so the other side's meaning holds.
  if (first == none || second == none) return std::max(first, second);
  return none;
}

void pass_meanings_on(BoundNode& bound) {
  const Treatment treatment = bound.schema->treatment;
  if (bound.inputs.empty() || treatment >= Treatment::keeps) return;
  for (std::size_t index = 0; index < bound.outputs.size(); ++index) {
    const TensorSpec& source = bound.inputs[index < bound.inputs.size() ? index : 0];
    bound.outputs[index].meaning = meaning_after(treatment, source, bound.outputs[index]);
  }
}

}  // namespace headrace

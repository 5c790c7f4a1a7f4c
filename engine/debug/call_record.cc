#include "engine/debug/call_record.h"

#include <fmt/format.h>

namespace headrace {
namespace {

template <typename T>
void hold(const std::string& what, const T& first, const T& now) {
  if (first != now)
    throw GraphError(fmt::format("{} was {} in the first step, and is now {}", what, first, now));
}

void hold_operand(const std::string& role, const OperandRecord& first, const OperandRecord& now) {
  hold(role, first.kind, now.kind);
  hold("the value of " + role, first.value, now.value);
  for (std::size_t set = 0; set < first.specs.size(); ++set) {
    const TensorSpec& before = first.specs[set];
    const TensorSpec& after = now.specs[set];
    hold<std::string>("the device of " + role, name_of(before.device), name_of(after.device));
    hold("the dtype of " + role, name_of(before.dtype), name_of(after.dtype));
    hold("the rank of " + role, before.shape.rank(), after.shape.rank());
    hold("the layout of " + role, fmt::format("'{}'", before.layout),
         fmt::format("'{}'", after.layout));
    hold<std::string>("the meaning of " + role, name_of(before.meaning), name_of(after.meaning));
  }
}

}  // namespace

void CallRecord::hold_to(const CallRecord& first) const {
  hold("this call", fmt::format("{} at {}", first.op, to_string(first.where)),
       fmt::format("{} at {}", op, to_string(where)));
  hold("the number of inputs", first.inputs.size(), inputs.size());
  hold("the number of keyword arguments", first.keywords.size(), keywords.size());
  for (std::size_t index = 0; index < inputs.size(); ++index)
    hold_operand(fmt::format("input {}", index), first.inputs[index], inputs[index]);
  for (const auto& [name, operand] : keywords) {
    const auto found = first.keywords.find(name);
    if (found == first.keywords.end())
      throw GraphError(fmt::format("argument '{}' was not given in the first step", name));
    hold_operand(fmt::format("argument '{}'", name), found->second, operand);
  }
}

}  // namespace headrace

#include "graph/bound_node.h"

#include <fmt/format.h>

namespace headrace {

bool BoundNode::has(const std::string& argument) const {
  return vertex.arguments.contains(argument) || is_per_sample(argument);
}

bool BoundNode::is_per_sample(const std::string& argument) const {
  return vertex.argument_inputs.contains(argument);
}

const ArgumentSpec& BoundNode::spec(const std::string& argument) const {
  const ArgumentSpec* found = schema->find_argument(argument);
  if (found == nullptr) throw GraphError(fmt::format("its schema has no argument '{}'", argument));
  return *found;
}

const Value& BoundNode::value(const std::string& argument) const {
  const auto given = vertex.arguments.find(argument);
  return given == vertex.arguments.end() ? spec(argument).fallback : given->second;
}

std::int64_t BoundNode::length_of(const std::string& argument) const {
  if (const auto found = argument_sources.find(argument); found != argument_sources.end())
    return found->second.shape.is_fixed() ? found->second.shape.elements() : kVaries;
  const Value& given = value(argument);
  return given.is_null() ? 0 : std::ssize(given.get<Value::List>());
}

void BoundNode::exclude_each_other(const std::vector<std::string>& arguments) const {
  const std::string* first = nullptr;
  for (const std::string& argument : arguments) {
    if (!has(argument)) continue;
    if (first != nullptr)
      throw GraphError(fmt::format("give '{}' or '{}', not both", *first, argument));
    first = &argument;
  }
}

}  // namespace headrace

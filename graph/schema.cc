#include "graph/schema.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/error.h"
#include "core/system/text.h"
#include "graph/graph.h"

namespace headrace {
namespace {

void complete(Schema& schema) {
  if (!schema.infer) throw GraphError("its schema has no `infer` function");
  if (schema.max_inputs < schema.min_inputs) throw GraphError("max_inputs is below min_inputs");
  if (schema.random) {
    schema.arguments.push_back(arg::integer(
        "seed", "Replaces the pipeline's seed and the operator's name as the key of its draws."));
  }
  if (schema.may_draw_per_batch) {
    schema.arguments.push_back(arg::flag("per_batch", "Draws once for all samples of a batch."));
  }
  if (schema.random && schema.takes_image && !schema.mixes_batch &&
      schema.find_argument("per_frame") == nullptr) {
    schema.arguments.push_back(
        arg::flag("per_frame", "Draws for each frame of a clip, in place of once for all."));
  }
  // Pipeline files give these a meaning of their own.
  std::set<std::string> taken = {"op", "inputs", "device", "place", "preserve", "if"};
  for (ArgumentSpec& argument : schema.arguments) {
    if (!taken.insert(argument.name).second) {
      throw GraphError(fmt::format("the argument name '{}' is taken", argument.name));
    }
    if (!argument.fallback.is_null()) argument.fallback = argument.coerce(argument.fallback);
  }
  if (!schema.outputs_argument.empty()) {
    const ArgumentSpec* names = schema.find_argument(schema.outputs_argument);
    if (names == nullptr ||
        (names->type != ArgumentType::texts && names->type != ArgumentType::integer))
      throw GraphError("outputs_argument must name a list of texts or an integer");
  }
  for (const auto& [old_name, new_name] : schema.renamed_arguments) {
    if (schema.find_argument(new_name) == nullptr) {
      throw GraphError(
          fmt::format("'{}' is renamed to '{}', which does not exist", old_name, new_name));
    }
  }
}

// Replaces by underscores the characters that would end a name in a reference or a formula.
std::string as_output_name(std::string name) {
  const auto is_sign = [](char letter) {
    return std::string_view(" ./;:-").find(letter) != std::string_view::npos;
  };
  std::ranges::replace_if(name, is_sign, '_');
  return name;
}

}  // namespace

std::vector<std::string> Schema::outputs_of(const Vertex& vertex) const {
  if (name_outputs) {
    std::vector<std::string> names = name_outputs(*this, vertex);
    std::ranges::transform(names, names.begin(), as_output_name);
    return names;
  }
  if (outputs_argument.empty()) return outputs;
  const Value value = value_in(vertex, outputs_argument);
  if (value == Value(1)) return outputs;
  std::vector<std::string> names;
  if (value.holds<std::int64_t>()) {
    while (std::ssize(names) < value.get<std::int64_t>())
      names.push_back(fmt::format("output{}", names.size()));
  } else if (!value.is_null()) {
    for (const Value& name : value.get<Value::List>())
      names.push_back(as_output_name(name.get<std::string>()));
  }
  return names;
}

Value Schema::value_in(const Vertex& vertex, const std::string& argument) const {
  const ArgumentSpec& spec = *find_argument(argument);
  const auto given = vertex.arguments.find(argument);
  return given == vertex.arguments.end() ? spec.fallback : spec.coerce(given->second);
}

const ArgumentSpec* Schema::find_argument(std::string_view argument) const {
  const auto found = std::ranges::find(arguments, argument, &ArgumentSpec::name);
  return found == arguments.end() ? nullptr : &*found;
}

bool Schema::mixes(const Vertex& vertex) const {
  return mixes_batch || (may_draw_per_batch && value_in(vertex, "per_batch").get<bool>());
}

bool Schema::pins_to_cpu(int input) const {
  return downloads_inputs || std::ranges::find(cpu_inputs, input) != cpu_inputs.end();
}

void SchemaSet::add(Schema schema) {
  const std::string name = schema.name;
  try {
    if (schemas_.contains(name)) throw GraphError("the name is taken");
    complete(schema);
  } catch (const GraphError& error) {
    throw GraphError(fmt::format("cannot register operator '{}': {}", name, error.what()));
  }
  schemas_.emplace(name, std::make_shared<const Schema>(std::move(schema)));
}

const std::shared_ptr<const Schema>& SchemaSet::at(const std::string& name) const {
  const auto found = schemas_.find(name);
  if (found == schemas_.end()) {
    throw GraphError(fmt::format("unknown operator '{}'{}", name, suggestion(name, names())));
  }
  return found->second;
}

Role SchemaSet::role_of(const Vertex& vertex) const {
  const auto found = schemas_.find(vertex.op);
  return found == schemas_.end() ? Role::ordinary : found->second->role;
}

std::vector<std::string> SchemaSet::names() const {
  std::vector<std::string> names;
  names.reserve(schemas_.size());
  for (const auto& [name, schema] : schemas_) names.push_back(name);
  return names;
}

}  // namespace headrace

#include <fmt/format.h>

#include <algorithm>

#include "tools/cli/commands.h"

namespace headrace::cli {
namespace {

std::string describe_ports(const Schema& schema) {
  std::string inputs = std::to_string(schema.min_inputs);
  if (schema.max_inputs != schema.min_inputs) inputs += fmt::format(" to {}", schema.max_inputs);
  std::string outputs =
      schema.outputs.size() == 1 ? "1" : fmt::format("`{}`", fmt::join(schema.outputs, "`, `"));
  if (!schema.outputs_argument.empty())
    outputs = fmt::format("as `{}` says", schema.outputs_argument);
  if (schema.name_outputs)
    outputs = schema.outputs.size() > 1 ? outputs + ", as asked for" : "as its arguments say";
  std::string facts = fmt::format("Inputs: {}. Outputs: {}. Runs on the CPU{}.", inputs, outputs,
                                  schema.supports_gpu ? " or a GPU" : "");
  if (schema.mixes_batch)
    facts += " Its result depends on the batch, and so on the batch size and the ranks.";
  if (!schema.tolerance.empty()) facts += fmt::format(" Agrees with {}.", schema.tolerance);
  return facts;
}

std::string describe_type(const ArgumentSpec& argument) {
  return argument.describe_type() + (argument.per_sample ? "; may be per sample" : "");
}

std::string describe_default(const ArgumentSpec& argument) {
  if (argument.required) return "required";
  return argument.fallback.is_null() ? "" : fmt::format("`{}`", to_string(argument.fallback));
}

std::vector<std::string> deprecations(const Schema& schema) {
  std::vector<std::string> notes;
  if (!schema.deprecation.empty()) notes.push_back("Deprecated: " + schema.deprecation + ".");
  for (const auto& [old_name, new_name] : schema.renamed_arguments)
    notes.push_back(fmt::format("`{}` is taken as `{}`, with a warning.", old_name, new_name));
  for (const auto& [name, advice] : schema.removed_arguments)
    notes.push_back(fmt::format("`{}` is ignored, with a warning: {}.", name, advice));
  return notes;
}

void print_text(const Schema& schema) {
  fmt::print("{}\n\n{}\n{}\n", schema.name, schema.doc, describe_ports(schema));
  for (const ArgumentSpec& argument : schema.arguments) {
    std::string fallback = describe_default(argument);
    std::erase(fallback, '`');
    if (!fallback.empty()) fallback.insert(0, argument.required ? "; " : "; default ");
    fmt::print("\n  {} ({}{})\n      {}\n", argument.name, describe_type(argument), fallback,
               argument.doc);
  }
  for (const std::string& note : deprecations(schema)) fmt::print("\n{}\n", note);
}

void print_markdown(const Schema& schema) {
  fmt::print("\n## {}\n\n{}\n\n{}\n", schema.name, schema.doc, describe_ports(schema));
  if (!schema.arguments.empty())
    fmt::print("\n| Argument | Type | Default | Meaning |\n|---|---|---|---|\n");
  for (const ArgumentSpec& argument : schema.arguments) {
    fmt::print("| `{}` | {} | {} | {} |\n", argument.name, describe_type(argument),
               describe_default(argument), argument.doc);
  }
  if (const auto notes = deprecations(schema); !notes.empty())
    fmt::print("\n{}\n", fmt::join(notes, "\n"));
}

}  // namespace

void describe_operators(const Registry& registry, const std::string& name) {
  const SchemaSet& schemas = registry.schemas();
  if (!name.empty()) return print_text(*schemas.at(name));
  for (const std::string& known : schemas.names()) {
    const std::string& doc = schemas.at(known)->doc;
    fmt::print("{:<24}{}\n", known, doc.substr(0, std::min(doc.find(". "), doc.size()) + 1));
  }
}

void print_operator_reference(const Registry& registry) {
  fmt::print(
      "# Operators\n\n`headrace ops --markdown` writes this page from the operators' schemas. An "
      "argument that may be\n"
      "per sample also takes `{{from: NAME}}`. Where a list is expected, one value stands for all "
      "entries.\n");
  for (const std::string& name : registry.schemas().names())
    print_markdown(*registry.schemas().at(name));
}

}  // namespace headrace::cli

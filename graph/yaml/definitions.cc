#include "graph/yaml/definitions.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/limits.h"
#include "core/system/text.h"

namespace headrace {

Definition& Definitions::declare(const std::string& name, const SourceLocation& where,
                                 Block& block) {
  const auto [entry, fresh] = definitions_.try_emplace(name);
  Definition& definition = entry->second;
  if (!fresh) {
    throw GraphError(fmt::format("{}: the name '{}' is already used at {}", to_string(where), name,
                                 to_string(definition.subject.where)));
  }
  if (std::ssize(definitions_) > limits::kVertices) {
    throw GraphError(fmt::format("{}: the file has more than the limit of {} operators",
                                 to_string(where), limits::kVertices));
  }
  definition.subject = {.name = name, .where = where};
  definition.block = &block;
  block.ops.push_back(name);
  return definition;
}

Reference Definitions::refer(const std::string& text, const Block& block, Definition* user) {
  Reference reference{text, {}};
  while (!contains(reference.op)) {
    const std::size_t dot = reference.op.rfind('.');
    if (dot == std::string::npos || reference.selectors.size() == 3) {
      std::vector<std::string> names;
      names.reserve(definitions_.size());
      for (const auto& [name, definition] : definitions_) names.push_back(name);
      throw GraphError(fmt::format("no operator is named '{}'{}", reference.op,
                                   suggestion(reference.op, names)));
    }
    reference.selectors.push_back(reference.op.substr(dot + 1));
    reference.op.resize(dot);
  }
  // A branch is added along with its conditional. So if the name lies outside this branch, the need
  // is noted on the enclosing conditional that is in the same block as the name.
  const Block* home = at(reference.op).block;
  for (const Block* from = &block; from != home; from = user->block) {
    if (from->owner.empty()) {
      throw GraphError(
          fmt::format("'{}' is in a branch of '{}', so other samples have no value for it; make it "
                      "a result of that branch",
                      reference.op, home->owner));
    }
    user = &at(from->owner);
  }
  if (user != nullptr) user->needs.push_back(reference.op);
  return reference;
}

Edge Definitions::edge(const Reference& reference) const {
  std::optional<std::size_t> set;
  std::optional<std::string> output;
  std::optional<std::string> move;
  const auto select = [&](auto& choice, const auto& value) {
    if (choice)
      throw GraphError(
          fmt::format("after '{}', give at most one output, one set and one device", reference.op));
    choice = value;
  };
  for (const std::string& selector : reference.selectors) {
    if (const auto number = parse_number<std::size_t>(selector)) {
      select(set, *number);
    } else {
      select(selector == "gpu()" || selector == "cpu()" ? move : output, selector);
    }
  }
  const Call& call = calls_.at(reference.op);
  Edge edge = output ? call[*output] : call.only();
  if (set) edge = edge.set(*set);
  if (move) edge = *move == "gpu()" ? edge.gpu() : edge.cpu();
  return edge;
}

Operand Definitions::operand(const Written& written, GraphBuilder& builder) const {
  std::vector<Edge> edges;
  edges.reserve(written.references.size());
  for (const Reference& reference : written.references) edges.push_back(edge(reference));
  if (!written.formula.empty())
    return builder.compute(written.formula, {edges.begin(), edges.end()}, {}, written.where);
  if (edges.empty()) return written.literal;
  return written.is_sets ? Edge::sets(edges) : edges.front();
}

void Definitions::add_all(const Block& block, GraphBuilder& builder) {
  for (const std::string& name : block.ops) add_with_sources(name, builder);
}

// Depth first, with its own stack, since chains can be long.
void Definitions::add_with_sources(const std::string& name, GraphBuilder& builder) {
  std::vector<std::string> path = {name};
  while (!path.empty() && !calls_.contains(name)) {
    Definition& definition = definitions_.at(path.back());
    definition.on_path = true;
    while (!definition.needs.empty() && calls_.contains(definition.needs.back()))
      definition.needs.pop_back();
    if (definition.needs.empty()) {
      calls_.emplace(path.back(), add(definition, builder));
      path.pop_back();
      continue;
    }
    const std::string& needed = definition.needs.back();
    if (definitions_.at(needed).on_path) {
      throw GraphError(
          fmt::format("{}: is part of a cycle: {} needs {}", definition.subject.describe(),
                      fmt::join(std::ranges::find(path, needed), path.end(), " needs "), needed));
    }
    path.push_back(needed);
  }
}

Call Definitions::add(const Definition& definition, GraphBuilder& builder) {
  const Vertex& subject = definition.subject;
  const auto resolve = [&](const Written& written) {
    return blaming(subject.describe(), [&] { return operand(written, builder); });
  };
  const auto resolve_all = [&](const NamedWritten& named) {
    std::vector<Keyword> keywords;
    for (const auto& [name, written] : named) keywords.push_back({name, resolve(written)});
    return keywords;
  };
  std::vector<Operand> inputs;
  inputs.reserve(definition.inputs.size());
  for (const Written& written : definition.inputs) inputs.push_back(resolve(written));
  if (!definition.branches)
    return builder.add(subject.op, inputs, resolve_all(definition.keywords), definition.options,
                       subject.where);
  const auto body = [&](const Block& branch) -> BranchBody {
    return [&] {
      add_all(branch, builder);
      return resolve_all(branch.results);
    };
  };
  const auto& [then, otherwise] = *definition.branches;
  return builder.cond_many(inputs.front(), body(then), body(otherwise), subject.name,
                           subject.where);
}

}  // namespace headrace

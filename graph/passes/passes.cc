#include "graph/passes/passes.h"

#include <map>
#include <set>

#include "core/hash.h"
#include "graph/passes/devices.h"
#include "graph/passes/subgraph.h"

namespace headrace {
namespace {

// `stand_in[n]` is n for a node that stays, an earlier node that replaces it, or -1.
void rewrite(Graph& graph, const std::vector<int>& stand_in) {
  std::vector<int> new_index(stand_in.size());
  const auto redirect = [&](Port& port) { port.node = new_index[stand_in[port.node]]; };
  std::vector<Node> nodes;
  for (int index = 0; index < std::ssize(stand_in); ++index) {
    if (stand_in[index] != index) continue;
    new_index[index] = static_cast<int>(nodes.size());
    Node::visit_sources(nodes.emplace_back(std::move(graph.nodes[index])), redirect);
  }
  graph.nodes = std::move(nodes);
  for (GraphOutput& output : graph.outputs) redirect(output.port);
}

std::string signature(const Node& node, const std::vector<int>& stand_in) {
  Hasher hasher;
  hasher.add_text(node.op)
      .add_text(name_of(node.device))
      .add_text(node.place)
      .add_number(std::ssize(node.inputs));
  for (const auto& [name, value] : node.arguments) hasher.add_text(name).add_text(to_string(value));
  for (const auto& [name, port] : node.argument_inputs) hasher.add_text(name);
  for (const Port port : node.sources())
    hasher.add_number(stand_in[port.node]).add_number(port.output);
  return hasher.hex();
}

// The first instance of a call on several input sets has no number in its name. It needs one when
// the others go, since a filter that was given for all sets is not meant for a mask.
void number_first_of_thinned_sets(Graph& graph, const std::vector<int>& stand_in) {
  std::set<int> thinned;
  for (std::size_t index = graph.nodes.size(); index-- > 0;) {
    Node& node = graph.nodes[index];
    if (node.relation == kUnrelated) continue;
    if (stand_in[index] < 0) {
      thinned.insert(node.relation);
    } else if (thinned.contains(node.relation) && node.name == node.random_name) {
      node.name += ".0";
    }
  }
}

}  // namespace

bool is_kept(const Node& node, const Schema& schema) { return node.preserve || schema.no_prune; }

std::vector<std::string> prune(Graph& graph, const SchemaSet& schemas) {
  std::vector<int> stand_in(graph.nodes.size(), -1);
  for (const GraphOutput& output : graph.outputs) stand_in[output.port.node] = output.port.node;
  std::vector<std::string> dropped;
  for (int index = static_cast<int>(graph.nodes.size()) - 1; index >= 0; --index) {
    const Node& node = graph.nodes[index];
    if (is_kept(node, *schemas.at(node.op))) stand_in[index] = index;
    if (stand_in[index] < 0) {
      dropped.push_back(node.name);
    } else {
      for (const Port port : node.sources()) stand_in[port.node] = port.node;
    }
  }
  number_first_of_thinned_sets(graph, stand_in);
  rewrite(graph, stand_in);
  return {dropped.rbegin(), dropped.rend()};
}

std::vector<Merge> merge_duplicates(Graph& graph, const SchemaSet& schemas) {
  std::map<int, int> relation_sizes;
  for (const Node& node : graph.nodes) ++relation_sizes[node.relation];

  std::vector<Merge> merges;
  std::vector<int> stand_in;
  std::map<std::string, int> first_with;
  for (const Node& node : graph.nodes) {
    const Schema& schema = *schemas.at(node.op);
    const int index = static_cast<int>(stand_in.size());
    const bool own_draws = schema.random && !node.arguments.contains("seed");
    const bool apart = !node.mergeable || schema.no_merge || is_kept(node, schema) || own_draws ||
                       node.name.starts_with(node.random_name + ".") ||
                       (node.relation != kUnrelated && relation_sizes[node.relation] > 1);
    const int kept =
        apart ? index : first_with.emplace(signature(node, stand_in), index).first->second;
    stand_in.push_back(kept);
    if (kept != index) merges.push_back({node.name, graph.nodes[kept].name});
  }
  rewrite(graph, stand_in);
  return merges;
}

std::string fingerprint(const std::vector<BoundNode>& nodes,
                        const std::vector<GraphOutput>& outputs, const SchemaSet& schemas) {
  std::vector<std::string> hashes;
  std::multiset<std::string> effects;
  const auto add_source = [&](Hasher& hasher, Port port) {
    while (nodes[port.node].node.op == kTransferOp) port = nodes[port.node].node.inputs[0];
    hasher.add_text(hashes[port.node]).add_number(port.output);
  };
  for (const BoundNode& bound : nodes) {
    const Node& node = bound.node;
    Hasher hasher;
    hasher.add_text(node.op).add_number(std::ssize(node.inputs));
    if (bound.schema->random)
      hasher.add_number(static_cast<std::int64_t>(bound.random_key.name_hash));
    for (const auto& [name, value] : node.arguments) {
      const ArgumentSpec& spec = bound.spec(name);
      if (node.op == kRunGraphOp && name == "graph") {
        hasher.add_text(without_locations(value.get<std::string>(), schemas));
      } else if (!spec.location && value != spec.fallback) {
        hasher.add_text(name).add_text(to_string(value));
      }
    }
    for (const auto& [name, port] : node.argument_inputs) hasher.add_text(name);
    for (const Port port : node.sources()) add_source(hasher, port);
    hashes.push_back(hasher.hex());
    if (bound.schema->no_prune) effects.insert(hashes.back());
  }
  std::map<std::string, Port> by_name;
  for (const GraphOutput& output : outputs) by_name[output.name] = output.port;
  Hasher hasher;
  for (const auto& [name, port] : by_name) {
    add_source(hasher.add_text(name), port);
  }
  for (const std::string& effect : effects) hasher.add_text(effect);
  return hasher.hex();
}

}  // namespace headrace

#include "graph/passes/prune_and_merge.h"

#include <map>
#include <set>

#include "core/hash.h"

namespace headrace {
namespace {

// Removes vertices and renumbers the ports. `stand_in[n]` is n if vertex n stays, the index of an
// earlier vertex if that replaces it, or -1 if it is dropped.
void rewrite(Graph& graph, const std::vector<int>& stand_in) {
  std::vector<int> new_index(stand_in.size());
  const auto redirect = [&](Port& port) { port.vertex = new_index[stand_in[port.vertex]]; };
  std::vector<Vertex> vertices;
  for (int index = 0; index < std::ssize(stand_in); ++index) {
    if (stand_in[index] != index) continue;
    new_index[index] = static_cast<int>(vertices.size());
    Vertex::visit_sources(vertices.emplace_back(std::move(graph.vertices[index])), redirect);
  }
  graph.vertices = std::move(vertices);
  for (GraphOutput& output : graph.outputs) redirect(output.port);
}

std::string signature(const Vertex& vertex, const std::vector<int>& stand_in) {
  Hasher hasher;
  hasher.add_text(vertex.op)
      .add_text(name_of(vertex.device))
      .add_text(vertex.place)
      .add_number(std::ssize(vertex.inputs));
  for (const auto& [name, value] : vertex.arguments)
    hasher.add_text(name).add_text(to_string(value));
  for (const auto& [name, port] : vertex.argument_inputs) hasher.add_text(name);
  for (const Port port : vertex.sources())
    hasher.add_number(stand_in[port.vertex]).add_number(port.output);
  return hasher.hex();
}

// A call on several input sets makes vertices named "crop", "crop.1" and so on. If pruning drops
// later ones, the first is renamed "crop.0", so that validation still knows it as one of a set.
// That matters for a mask, which must ignore an interpolation filter that was given for all sets.
void number_first_of_thinned_sets(Graph& graph, const std::vector<int>& stand_in) {
  std::set<int> thinned;
  for (std::size_t index = graph.vertices.size(); index-- > 0;) {
    Vertex& vertex = graph.vertices[index];
    if (vertex.relation == kUnrelated) continue;
    if (stand_in[index] < 0) {
      thinned.insert(vertex.relation);
    } else if (thinned.contains(vertex.relation) && vertex.name == vertex.random_name) {
      vertex.name += ".0";
    }
  }
}

}  // namespace

bool is_kept(const Vertex& vertex, const Schema& schema) {
  return vertex.preserve || schema.no_prune;
}

std::vector<std::string> prune(Graph& graph, const SchemaSet& schemas) {
  std::vector<int> stand_in(graph.vertices.size(), -1);
  for (const GraphOutput& output : graph.outputs) stand_in[output.port.vertex] = output.port.vertex;
  std::vector<std::string> dropped;
  for (int index = static_cast<int>(graph.vertices.size()) - 1; index >= 0; --index) {
    const Vertex& vertex = graph.vertices[index];
    if (is_kept(vertex, *schemas.at(vertex.op))) stand_in[index] = index;
    if (stand_in[index] < 0) {
      dropped.push_back(vertex.name);
    } else {
      for (const Port port : vertex.sources()) stand_in[port.vertex] = port.vertex;
    }
  }
  number_first_of_thinned_sets(graph, stand_in);
  rewrite(graph, stand_in);
  return {dropped.rbegin(), dropped.rend()};
}

std::vector<Merge> merge_duplicates(Graph& graph, const SchemaSet& schemas) {
  std::map<int, int> relation_sizes;
  for (const Vertex& vertex : graph.vertices) ++relation_sizes[vertex.relation];

  std::vector<Merge> merges;
  std::vector<int> stand_in;
  std::map<std::string, int> first_with;
  for (const Vertex& vertex : graph.vertices) {
    const Schema& schema = *schemas.at(vertex.op);
    const int index = static_cast<int>(stand_in.size());
    const bool own_draws = schema.random && !vertex.arguments.contains("seed");
    const bool apart = !vertex.mergeable || schema.no_merge || is_kept(vertex, schema) ||
                       own_draws || vertex.name.starts_with(vertex.random_name + ".") ||
                       (vertex.relation != kUnrelated && relation_sizes[vertex.relation] > 1);
    const int kept =
        apart ? index : first_with.emplace(signature(vertex, stand_in), index).first->second;
    stand_in.push_back(kept);
    if (kept != index) merges.push_back({vertex.name, graph.vertices[kept].name});
  }
  rewrite(graph, stand_in);
  return merges;
}

}  // namespace headrace

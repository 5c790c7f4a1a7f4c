#include "graph/passes/cutouts.h"

#include <map>

#include "graph/build/validate.h"
#include "graph/passes/sites.h"

namespace headrace {
namespace {

Vertex cutout_vertex(const Vertex& decode, const Vertex& crop, const Schema& schema,
                     std::string site) {
  Vertex cutout{.name = "(window of " + decode.name + ")",
                .op = schema.name,
                .where = decode.where,
                .relation = kUnrelated,
                .random_name = crop.random_name,
                .place = std::move(site)};
  for (const Vertex* vertex : {&decode, &crop}) {
    for (const auto& argument : vertex->arguments) {
      if (schema.find_argument(argument.first) != nullptr) cutout.arguments.insert(argument);
    }
  }
  return cutout;
}

// The cutout vertices to add, each under the index of the decoder that will take its output. The
// file and the decoded image must have no other user, since that would need the whole photo.
std::map<int, Vertex> find_cutouts(const Graph& graph, const SchemaSet& schemas) {
  const std::vector<std::string> sites = choose_sites(bind_vertices(graph, schemas), graph.outputs);
  std::map<Port, int> users;
  for (const GraphOutput& output : graph.outputs) ++users[output.port];
  for (const Vertex& vertex : graph.vertices) {
    for (const Port port : vertex.sources()) ++users[port];
  }
  std::map<int, Vertex> cutouts;
  for (const Vertex& crop : graph.vertices) {
    if (crop.inputs.empty() || crop.decision || users[crop.inputs[0]] != 1) continue;
    const int index = crop.inputs[0].vertex;
    const Vertex& decode = graph.vertices[index];
    const std::string& cutter = schemas.at(decode.op)->cutout_op;
    if (cutter.empty() || schemas.at(cutter)->repeats_draws_of != crop.op ||
        decode.device != Device::gpu || decode.preserve || decode.inputs.size() > 1 ||
        users[decode.inputs[0]] != 1) {
      continue;
    }
    const std::string& site = sites[decode.inputs[0].vertex];
    if (site != kLocalSite && site != sites[index])
      cutouts[index] = cutout_vertex(decode, crop, *schemas.at(cutter), site);
  }
  return cutouts;
}

}  // namespace

void cut_out_on_nodes(Graph& graph, const SchemaSet& schemas) {
  std::map<int, Vertex> cutouts = find_cutouts(graph, schemas);
  std::vector<int> new_index;
  const auto redirect = [&](Port& port) { port.vertex = new_index[port.vertex]; };
  for (Vertex& vertex : std::exchange(graph.vertices, {})) {
    Vertex::visit_sources(vertex, redirect);
    if (const auto cutout = cutouts.extract(static_cast<int>(new_index.size()))) {
      cutout.mapped().inputs = vertex.inputs;
      vertex.inputs = {{static_cast<int>(graph.vertices.size()), 0}};
      graph.vertices.push_back(std::move(cutout.mapped()));
    }
    new_index.push_back(static_cast<int>(graph.vertices.size()));
    graph.vertices.push_back(std::move(vertex));
  }
  for (GraphOutput& output : graph.outputs) redirect(output.port);
}

}  // namespace headrace

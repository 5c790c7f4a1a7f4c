#include "graph/passes/cutouts.h"

#include <map>

#include "graph/passes/sites.h"
#include "graph/build/validate.h"

namespace headrace {
namespace {

Node window_node(const Node& decode, const Node& crop, const Schema& schema, std::string site) {
  Node window{.name = "(window of " + decode.name + ")",
              .op = kWindowOp,
              .where = decode.where,
              .relation = kUnrelated,
              .random_name = crop.random_name,
              .place = std::move(site)};
  for (const Node* node : {&decode, &crop}) {
    for (const auto& argument : node->arguments) {
      if (schema.find_argument(argument.first) != nullptr) window.arguments.insert(argument);
    }
  }
  return window;
}

// By the decoder that is to read each.
std::map<int, Node> find_windows(const Graph& graph, const SchemaSet& schemas) {
  const std::vector<std::string> sites = choose_sites(bind_nodes(graph, schemas), graph.outputs);
  std::map<Port, int> readers;
  for (const GraphOutput& output : graph.outputs) ++readers[output.port];
  for (const Node& node : graph.nodes) {
    for (const Port port : node.sources()) ++readers[port];
  }
  std::map<int, Node> windows;
  for (const Node& crop : graph.nodes) {
    if (crop.op != kRandomCropOp || crop.decision || readers[crop.inputs[0]] != 1) continue;
    const int index = crop.inputs[0].node;
    const Node& decode = graph.nodes[index];
    if (schemas.at(decode.op)->fusion != FusionRole::decode || decode.device != Device::gpu ||
        decode.preserve || decode.inputs.size() > 1 || readers[decode.inputs[0]] != 1) {
      continue;
    }
    const std::string& site = sites[decode.inputs[0].node];
    if (site != kLocalSite && site != sites[index])
      windows[index] = window_node(decode, crop, *schemas.at(kWindowOp), site);
  }
  return windows;
}

}  // namespace

void cut_windows_on_nodes(Graph& graph, const SchemaSet& schemas) {
  std::map<int, Node> windows = find_windows(graph, schemas);
  std::vector<int> new_index;
  const auto redirect = [&](Port& port) { port.node = new_index[port.node]; };
  for (Node& node : std::exchange(graph.nodes, {})) {
    Node::visit_sources(node, redirect);
    if (const auto window = windows.extract(static_cast<int>(new_index.size()))) {
      window.mapped().inputs = node.inputs;
      node.inputs = {{static_cast<int>(graph.nodes.size()), 0}};
      graph.nodes.push_back(std::move(window.mapped()));
    }
    new_index.push_back(static_cast<int>(graph.nodes.size()));
    graph.nodes.push_back(std::move(node));
  }
  for (GraphOutput& output : graph.outputs) redirect(output.port);
}

}  // namespace headrace

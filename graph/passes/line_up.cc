#include "graph/passes/line_up.h"

#include <algorithm>
#include <optional>
#include <string>

#include "graph/plan.h"
#include "graph/serialize.h"
#include "graph/passes/subgraph.h"

namespace headrace {
namespace {

// For each file that is decoded as a photo, whether its first decoder turns it upright.
using Photos = std::map<Port, bool>;

bool is_decoder(const BoundNode& bound) {
  return bound.schema->turns_upright || (bound.schema->annotates && !bound.inputs.empty());
}

// Where the bytes on `port` were read, before any copy, transfer or branch.
Port file_of(Port port, const std::vector<BoundNode>& nodes) {
  while (nodes[port.node].schema->treatment == Treatment::keeps)
    port = nodes[port.node].node.inputs[0];
  return port;
}

// Masks in colour or grey look like any image, but their reader's name for them tells.
bool decodes_mask(const BoundNode& decoder, const std::vector<BoundNode>& nodes) {
  if (decoder.outputs[0].meaning == Meaning::mask || decoder.inputs.size() > 1) return true;
  const auto [source, output] = file_of(decoder.node.inputs[0], nodes);
  return nodes[source].schema->outputs_of(nodes[source].node)[output] == "mask";
}

Photos find_photos(const std::vector<BoundNode>& nodes, const SchemaSet& schemas) {
  Photos photos;
  for (const BoundNode& bound : nodes) {
    if (bound.schema->turns_upright && !decodes_mask(bound, nodes))
      photos.emplace(file_of(bound.node.inputs[0], nodes), bound.schema->turns_upright(bound));
    if (bound.node.op != kRunGraphOp || bound.inputs.empty()) continue;
    const Plan inner = make_plan(subgraph_of(bound, schemas), schemas, {.optimize = false});
    const std::vector<std::string> feeds = bound.list<std::string>("feeds");
    for (const auto& [file, is_upright] : find_photos(inner.nodes, schemas)) {
      const auto feed = std::ranges::find(feeds, inner.nodes[file.node].node.name);
      if (feed != feeds.end())
        photos.emplace(file_of(bound.node.inputs[feed - feeds.begin()], nodes), is_upright);
    }
  }
  return photos;
}

// Tells the reader that gives that output of `node` how it is decoded, even within a run_graph.
void tell_reader(Node& node, int output, bool is_upright, const SchemaSet& schemas) {
  const Schema& schema = *schemas.at(node.op);
  if (schema.annotates && node.inputs.empty())
    node.arguments.emplace(kLinesUpWith, is_upright ? "upright" : "stored");
  if (node.op != kRunGraphOp) return;
  Graph inner = deserialize(node.arguments.at("graph").get<std::string>());
  const std::string fetch = schema.outputs_of(node)[output];
  const auto fetched = std::ranges::find(inner.outputs, fetch, &GraphOutput::name);
  if (fetched == inner.outputs.end()) return;
  Node& source = inner.nodes[fetched->port.node];
  const Node before = source;
  tell_reader(source, fetched->port.output, is_upright, schemas);
  if (source != before) node.arguments["graph"] = serialize(inner);
}

std::vector<Port> photos_from(int source, const Photos& photos) {
  std::vector<Port> files;
  for (const auto& [file, is_upright] : photos) {
    if (file.node == source) files.push_back(file);
  }
  return files;
}

// The one that the user named, or the only one from the mask's reader, or the only one of all.
std::optional<Port> photo_of_mask(int index, const std::vector<BoundNode>& nodes,
                                  const Photos& photos) {
  const std::vector<Port>& inputs = nodes[index].node.inputs;
  if (inputs.size() > 1) return file_of(inputs[1], nodes);
  const Port own = file_of(inputs[0], nodes);
  std::vector<Port> files = photos_from(own.node, photos);
  if (files.empty() && photos.size() == 1 && nodes[index].outputs[0].meaning == Meaning::mask) {
    // Any other source may lie in a branch, and lack samples that the mask has.
    const Port only = photos.begin()->first;
    if (nodes[only.node].node.sources().empty()) files = {only};
  }
  if (files.size() != 1 || files[0] == own) return std::nullopt;
  return files[0];
}

bool is_unsettled(const BoundNode& bound, const std::vector<BoundNode>& nodes) {
  const bool follows = is_decoder(bound) ? decodes_mask(bound, nodes) : bound.schema->annotates;
  return follows && !bound.has(kLinesUpWith);
}

// Moves a source that comes too late to just before its reader.
void put_sources_first(Graph& graph) {
  std::vector<Node> nodes;
  std::vector<int> new_index(graph.nodes.size(), -1);
  const auto place = [&](const auto& self, int index) -> int {
    if (new_index[index] >= 0) return new_index[index];
    Node node = std::move(graph.nodes[index]);
    Node::visit_sources(node, [&](Port& port) { port.node = self(self, port.node); });
    nodes.push_back(std::move(node));
    return new_index[index] = static_cast<int>(nodes.size()) - 1;
  };
  for (int index = 0; index < std::ssize(new_index); ++index) place(place, index);
  for (GraphOutput& output : graph.outputs) output.port.node = new_index[output.port.node];
  graph.nodes = std::move(nodes);
}

}  // namespace

std::map<int, Node> line_up_changes(const std::vector<BoundNode>& nodes, const SchemaSet& schemas) {
  // Looking into other graphs takes time.
  const auto may_change = [&](const BoundNode& bound) {
    return is_unsettled(bound, nodes) || (bound.node.op == kRunGraphOp && bound.inputs.empty());
  };
  if (std::ranges::none_of(nodes, may_change)) return {};

  const Photos photos = find_photos(nodes, schemas);
  std::map<int, Node> changes;
  for (int index = 0; index < std::ssize(nodes); ++index) {
    const BoundNode& bound = nodes[index];
    if (!may_change(bound)) continue;
    Node node = bound.node;
    if (!is_decoder(bound)) {
      for (const Port file : photos_from(index, photos))
        tell_reader(node, file.output, photos.at(file), schemas);
    } else if (const std::optional<Port> file = photo_of_mask(index, nodes, photos);
               file && photos.contains(*file)) {
      if (node.inputs.size() == 1) node.inputs.push_back(*file);
      node.arguments[kLinesUpWith] = photos.at(*file) ? "upright" : "stored";
    }
    if (node != bound.node) changes[index] = std::move(node);
  }
  return changes;
}

bool line_up_annotations(Graph& graph, const std::vector<BoundNode>& nodes,
                         const SchemaSet& schemas) {
  std::map<int, Node> changes = line_up_changes(nodes, schemas);
  for (int index = 0; index < std::ssize(nodes); ++index) {
    // A decoder that was given its photo needs nothing more.
    const BoundNode& bound = nodes[index];
    if (changes.contains(index) || !is_unsettled(bound, nodes) || bound.inputs.size() > 1) continue;
    changes.emplace(index, bound.node).first->second.arguments[kLinesUpWith] = "nothing";
  }
  for (auto& [index, node] : changes) graph.nodes[index] = std::move(node);
  put_sources_first(graph);
  return !changes.empty();
}

}  // namespace headrace

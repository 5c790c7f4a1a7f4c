#include "graph/passes/own_outputs.h"

#include <set>

namespace headrace {
namespace {

// The port for which the memory on `port` was allocated.
Port owner_of_memory(Port port, const std::vector<BoundNode>& vertices) {
  while (vertices[port.vertex].schema->hands_on_input)
    port = vertices[port.vertex].vertex.inputs[0];
  return port;
}

// The memory that GPU work reads. A step is delivered as soon as that work is queued, and an output
// waits only for the work that writes it. So other work may still be reading this memory when the
// consumer gets it.
std::set<Port> read_by_queued_work(const std::vector<BoundNode>& vertices) {
  std::set<Port> ports;
  for (const BoundNode& bound : vertices) {
    if (bound.vertex.device != Device::gpu || bound.schema->hands_on_input) continue;
    for (int input = 0; input < std::ssize(bound.inputs); ++input) {
      if (!bound.schema->pins_to_cpu(input))
        ports.insert(owner_of_memory(bound.vertex.inputs[input], vertices));
    }
  }
  return ports;
}

}  // namespace

std::vector<std::size_t> outputs_to_copy(const std::vector<BoundNode>& vertices,
                                         const std::vector<Port>& outputs) {
  const std::set<Port> still_read = read_by_queued_work(vertices);
  std::multiset<Port> owners;
  for (const Port port : outputs) owners.insert(owner_of_memory(port, vertices));

  std::vector<std::size_t> copies;
  std::set<Port> given_away;
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const Port owner = owner_of_memory(outputs[index], vertices);
    // Of several outputs that share memory, the first can normally keep the original. On a GPU it
    // cannot, since the queued copies for the others may not have read it yet.
    const bool is_copied_later =
        vertices[owner.vertex].vertex.device == Device::gpu && owners.count(owner) > 1;
    if (still_read.contains(owner) || is_copied_later || !given_away.insert(owner).second)
      copies.push_back(index);
  }
  return copies;
}

Vertex copy_for_output(const std::string& output, const Vertex& source, Port port) {
  return {.name = "(copy for " + output + ")",
          .op = "copy",
          .where = source.where,
          .device = source.device,
          .inputs = {port},
          .relation = kUnrelated,
          .mergeable = false};
}

bool separate_outputs(Graph& graph, const std::vector<BoundNode>& vertices) {
  std::vector<Port> ports;
  ports.reserve(graph.outputs.size());
  for (const GraphOutput& output : graph.outputs) ports.push_back(output.port);
  const std::vector<std::size_t> copies = outputs_to_copy(vertices, ports);
  for (const std::size_t index : copies) {
    auto& [name, port] = graph.outputs[index];
    graph.vertices.push_back(copy_for_output(name, vertices[port.vertex].vertex, port));
    port = {static_cast<int>(graph.vertices.size()) - 1, 0};
  }
  return !copies.empty();
}

}  // namespace headrace

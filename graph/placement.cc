#include "graph/placement.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/bound_node.h"

namespace headrace {

Schema transfer_schema() {
  return {.name = kTransferOp,
          .doc = "Moves its input to its own device. `NAME.gpu()` and `NAME.cpu()` become one.",
          .min_inputs = 1,
          .max_inputs = 1,
          .supports_gpu = true,
          .light = true,
          .infer = [](const BoundNode& node) { return node.inputs; }};
}

Port transfer(std::vector<Node>& nodes, Port source, Device device, const SchemaSet& schemas) {
  const auto existing = std::ranges::find_if(nodes, [&](const Node& node) {
    return node.op == kTransferOp && node.device == device && node.inputs == std::vector{source};
  });
  const int index = static_cast<int>(existing - nodes.begin());
  if (existing != nodes.end()) return {index, 0};
  const Node& from = nodes[source.node];
  const std::vector<std::string>& outputs = schemas.at(from.op)->outputs;
  const std::string output = outputs.size() > 1 ? "." + outputs[source.output] : "";
  nodes.push_back({.name = fmt::format("{}{}.{}()", from.name, output, name_of(device)),
                   .op = kTransferOp,
                   .where = from.where,
                   .device = device,
                   .inputs = {source},
                   .relation = kUnrelated});
  return {index, 0};
}

void place_on_devices(Graph& graph, const SchemaSet& schemas, bool has_gpu) {
  std::vector<Node> placed;
  std::vector<Port> moved_to;  // Per old node: where its first output now is.
  const auto new_port = [&](Port port) {
    return Port{moved_to[port.node].node, moved_to[port.node].output + port.output};
  };
  for (Node node : graph.nodes) {
    const Schema& schema = *schemas.at(node.op);
    const bool automatic = node.device == Device::automatic;
    if (automatic) node.device = has_gpu && schema.supports_gpu ? Device::gpu : Device::cpu;
    const auto connect = [&](Port& port, Device needed) {
      const bool may_move =
          needed == Device::gpu || automatic || graph.nodes[port.node].device == Device::automatic;
      port = new_port(port);
      if (node.op != kTransferOp && may_move && placed[port.node].device != needed)
        port = transfer(placed, port, needed, schemas);
    };
    int input = 0;
    for (Port& port : node.inputs)
      connect(port, schema.pins_to_cpu(input++) ? Device::cpu : node.device);
    for (auto& [name, port] : node.argument_inputs) connect(port, Device::cpu);
    if (node.decision) node.decision = new_port(*node.decision);

    if (node.op == kTransferOp && node.inputs.size() == 1) {
      const Port source = node.inputs[0];
      moved_to.push_back(placed[source.node].device == node.device
                             ? source
                             : transfer(placed, source, node.device, schemas));
      if (node.preserve) placed[moved_to.back().node].preserve = true;
    } else {
      moved_to.push_back({static_cast<int>(placed.size()), 0});
      placed.push_back(std::move(node));
    }
  }
  for (GraphOutput& output : graph.outputs) output.port = new_port(output.port);
  graph.nodes = std::move(placed);
}

}  // namespace headrace

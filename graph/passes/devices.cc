#include "graph/passes/devices.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/bound_node.h"
#include "graph/build/conditional.h"

namespace headrace {

Schema transfer_schema() {
  return {.name = kTransferOp,
          .doc = "Moves its input to its own device. `NAME.gpu()` and `NAME.cpu()` become one.",
          .min_inputs = 1,
          .max_inputs = 1,
          .supports_gpu = true,
          .light = true,
          .treatment = Treatment::keeps,
          .infer = [](const BoundNode& node) { return node.inputs; }};
}

Port transfer(std::vector<Node>& nodes, Port source, Device device, const SchemaSet& schemas) {
  const auto existing = std::ranges::find_if(nodes, [&](const Node& node) {
    return node.op == kTransferOp && node.device == device && node.inputs == std::vector{source};
  });
  const int index = static_cast<int>(existing - nodes.begin());
  if (existing != nodes.end()) return {index, 0};
  const Node& from = nodes[source.node];
  const std::vector<std::string> outputs = schemas.at(from.op)->outputs_of(from);
  const std::string output = outputs.size() > 1 ? "." + outputs[source.output] : "";
  nodes.push_back({.name = fmt::format("{}{}.{}()", from.name, output, name_of(device)),
                   .op = kTransferOp,
                   .where = from.where,
                   .device = device,
                   .inputs = {source},
                   .relation = kUnrelated});
  return {index, 0};
}

void DevicePlacer::add(Node node, bool has_gpu) {
  const Schema& schema = *schemas_.at(node.op);
  const bool automatic = was_automatic_.emplace_back(node.device == Device::automatic);
  if (automatic) node.device = has_gpu && schema.supports_gpu ? Device::gpu : Device::cpu;
  if (automatic && node.op == kSplitOp && !node.inputs.empty())
    node.device = placed_[new_port(node.inputs[0]).node].device;
  if (node.op == kTransferOp && node.inputs.size() == 1) {
    moved_to_.push_back(bring(new_port(node.inputs[0]), node.device, node.place));
    if (node.preserve) placed_[moved_to_.back().node].preserve = true;
    return;
  }
  const auto connect = [&](Port& port, Device needed) {
    const bool may_move =
        needed == Device::gpu || automatic || schema.downloads_inputs || was_automatic_[port.node];
    port = new_port(port);
    // A transfer runs on the machine that has the GPU.
    if (may_move)
      port = bring(port, needed, needed == Device::gpu ? node.place : placed_[port.node].place);
  };
  int input = 0;
  for (Port& port : node.inputs)
    connect(port, schema.pins_to_cpu(input++) ? Device::cpu : node.device);
  for (auto& [name, port] : node.argument_inputs) connect(port, Device::cpu);
  if (node.scope) node.scope = new_port(*node.scope);
  if (node.decision) node.decision = new_port(*node.decision);
  moved_to_.push_back({static_cast<int>(placed_.size()), 0});
  placed_.push_back(std::move(node));
}

Port DevicePlacer::bring(Port source, Device device, std::string place) {
  if (placed_[source.node].device == device) return source;
  const std::size_t count = placed_.size();
  const Port moved = transfer(placed_, source, device, schemas_);
  if (placed_.size() > count) placed_.back().place = std::move(place);
  return moved;
}

void place_on_devices(Graph& graph, const SchemaSet& schemas, bool has_gpu) {
  DevicePlacer placer(schemas);
  for (const Node& node : graph.nodes) placer.add(node, has_gpu);
  for (GraphOutput& output : graph.outputs) output.port = placer.new_port(output.port);
  graph.nodes = placer.nodes();
}

}  // namespace headrace

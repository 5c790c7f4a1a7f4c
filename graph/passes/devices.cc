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
          .role = Role::transfer,
          .supports_gpu = true,
          .light = true,
          .treatment = Treatment::keeps,
          .infer = [](const BoundNode& node) { return node.inputs; }};
}

Port transfer(std::vector<Vertex>& vertices, Port source, Device device, const SchemaSet& schemas) {
  const auto existing = std::ranges::find_if(vertices, [&](const Vertex& vertex) {
    return schemas.role_of(vertex) == Role::transfer && vertex.device == device &&
           vertex.inputs == std::vector{source};
  });
  const int index = static_cast<int>(existing - vertices.begin());
  if (existing != vertices.end()) return {index, 0};
  const Vertex& from = vertices[source.vertex];
  const std::vector<std::string> outputs = schemas.at(from.op)->outputs_of(from);
  const std::string output = outputs.size() > 1 ? "." + outputs[source.output] : "";
  vertices.push_back({.name = fmt::format("{}{}.{}()", from.name, output, name_of(device)),
                      .op = kTransferOp,
                      .where = from.where,
                      .device = device,
                      .inputs = {source},
                      .relation = kUnrelated});
  return {index, 0};
}

void DevicePlacer::add(Vertex vertex, bool has_gpu) {
  const Schema& schema = *schemas_.at(vertex.op);
  const bool automatic = was_automatic_.emplace_back(vertex.device == Device::automatic);
  if (automatic) vertex.device = has_gpu && schema.supports_gpu ? Device::gpu : Device::cpu;
  if (automatic && schema.role == Role::split && !vertex.inputs.empty())
    vertex.device = placed_[new_port(vertex.inputs[0]).vertex].device;
  if (schema.role == Role::transfer && vertex.inputs.size() == 1) {
    moved_to_.push_back(bring(new_port(vertex.inputs[0]), vertex.device, vertex.place));
    if (vertex.preserve) placed_[moved_to_.back().vertex].preserve = true;
    return;
  }
  const auto connect = [&](Port& port, Device needed) {
    const bool may_move = needed == Device::gpu || automatic || schema.downloads_inputs ||
                          was_automatic_[port.vertex];
    port = new_port(port);
    // A transfer runs on the machine that has the GPU.
    if (may_move)
      port = bring(port, needed, needed == Device::gpu ? vertex.place : placed_[port.vertex].place);
  };
  int input = 0;
  for (Port& port : vertex.inputs)
    connect(port, schema.pins_to_cpu(input++) ? Device::cpu : vertex.device);
  for (auto& [name, port] : vertex.argument_inputs) connect(port, Device::cpu);
  if (vertex.scope) vertex.scope = new_port(*vertex.scope);
  if (vertex.decision) vertex.decision = new_port(*vertex.decision);
  moved_to_.push_back({static_cast<int>(placed_.size()), 0});
  placed_.push_back(std::move(vertex));
}

Port DevicePlacer::bring(Port source, Device device, std::string place) {
  if (placed_[source.vertex].device == device) return source;
  const std::size_t count = placed_.size();
  const Port moved = transfer(placed_, source, device, schemas_);
  if (placed_.size() > count) placed_.back().place = std::move(place);
  return moved;
}

void place_on_devices(Graph& graph, const SchemaSet& schemas, bool has_gpu) {
  DevicePlacer placer(schemas);
  for (const Vertex& vertex : graph.vertices) placer.add(vertex, has_gpu);
  for (GraphOutput& output : graph.outputs) output.port = placer.new_port(output.port);
  graph.vertices = placer.vertices();
}

}  // namespace headrace

#include "graph/passes/packed_clips.h"

#include <map>
#include <set>
#include <utility>

namespace headrace {
namespace {

Vertex clip_decoder(const BoundNode& source, int output) {
  const TensorSpec& frames = source.outputs[output];
  const Vertex& vertex = source.vertex;
  const std::string name =
      "(" + source.schema->outputs_of(vertex)[output] + " of " + vertex.name + ")";
  return {.name = name,
          .op = source.schema->unpacked_by,
          .where = vertex.where,
          .arguments = {{"dtype", name_of(frames.dtype)},
                        {"shape", Value::List(frames.shape.begin(), frames.shape.end())}},
          .relation = kUnrelated,
          .random_name = name,
          .place = vertex.place};
}

// The outputs that `packed` changes.
std::vector<int> packable_outputs(BoundNode bound) {
  std::vector<int> outputs;
  if (bound.schema->unpacked_by.empty() || bound.flag("packed")) return outputs;
  bound.vertex.arguments["packed"] = true;
  const std::vector<TensorSpec> packed = bound.schema->infer(bound);
  for (int output = 0; output < std::ssize(packed); ++output) {
    if (packed[output].shape != bound.outputs[output].shape) outputs.push_back(output);
  }
  return outputs;
}

}  // namespace

bool decode_clips_apart(Graph& graph, const std::vector<BoundNode>& vertices) {
  std::set<Port> used;
  for (const GraphOutput& output : graph.outputs) used.insert(output.port);
  for (const Vertex& vertex : graph.vertices)
    Vertex::visit_sources(vertex, [&](Port port) { used.insert(port); });

  bool has_changed = false;
  std::vector<int> new_index;
  std::map<Port, int> decoders;
  const auto redirect = [&](Port& port) {
    port = decoders.contains(port) ? Port{decoders[port], 0}
                                   : Port{new_index[port.vertex], port.output};
  };
  for (Vertex& vertex : std::exchange(graph.vertices, {})) {
    const int index = static_cast<int>(new_index.size());
    Vertex::visit_sources(vertex, redirect);
    new_index.push_back(static_cast<int>(graph.vertices.size()));
    graph.vertices.push_back(std::move(vertex));
    for (const int output : packable_outputs(vertices[index])) {
      has_changed = true;
      graph.vertices[new_index.back()].arguments["packed"] = true;
      if (!used.contains({index, output})) continue;
      decoders[{index, output}] = static_cast<int>(graph.vertices.size());
      graph.vertices.push_back(clip_decoder(vertices[index], output));
      graph.vertices.back().inputs = {{new_index.back(), output}};
    }
  }
  for (GraphOutput& output : graph.outputs) redirect(output.port);
  return has_changed;
}

}  // namespace headrace

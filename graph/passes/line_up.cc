#include "graph/passes/line_up.h"

#include <algorithm>
#include <optional>
#include <string>

#include "graph/passes/subgraph.h"
#include "graph/plan.h"
#include "graph/serialize.h"

namespace headrace {
namespace {

// For each file that is decoded as a photo, whether its first decoder turns it upright.
using Photos = std::map<Port, bool>;

bool is_decoder(const BoundNode& bound) {
  return bound.schema->turns_upright || (bound.schema->annotates && !bound.inputs.empty());
}

// Where the bytes on `port` were read, before any copy, transfer or branch.
Port file_of(Port port, const std::vector<BoundNode>& vertices) {
  while (vertices[port.vertex].schema->treatment == Treatment::keeps)
    port = vertices[port.vertex].vertex.inputs[0];
  return port;
}

// A mask that is decoded in colour or grey looks like any image. It is then recognized by coming
// from a reader's output that is named "mask".
bool decodes_mask(const BoundNode& decoder, const std::vector<BoundNode>& vertices) {
  if (decoder.outputs[0].meaning == Meaning::mask || decoder.inputs.size() > 1) return true;
  const auto [source, output] = file_of(decoder.vertex.inputs[0], vertices);
  return vertices[source].schema->outputs_of(vertices[source].vertex)[output] == "mask";
}

Photos find_photos(const std::vector<BoundNode>& vertices, const SchemaSet& schemas) {
  Photos photos;
  for (const BoundNode& bound : vertices) {
    if (bound.schema->turns_upright && !decodes_mask(bound, vertices))
      photos.emplace(file_of(bound.vertex.inputs[0], vertices), bound.schema->turns_upright(bound));
    if (bound.role() != Role::remote_part || bound.inputs.empty()) continue;
    const Plan inner = make_plan(subgraph_of(bound, schemas), schemas, {.optimize = false});
    const std::vector<std::string> feeds = bound.list<std::string>("feeds");
    for (const auto& [file, is_upright] : find_photos(inner.vertices, schemas)) {
      const auto feed = std::ranges::find(feeds, inner.vertices[file.vertex].vertex.name);
      if (feed != feeds.end())
        photos.emplace(file_of(bound.vertex.inputs[feed - feeds.begin()], vertices), is_upright);
    }
  }
  return photos;
}

// Finds the reader behind that output of `vertex`, looking into a run_graph if need be, and tells
// it whether its photo is decoded upright.
void tell_reader(Vertex& vertex, int output, bool is_upright, const SchemaSet& schemas) {
  const Schema& schema = *schemas.at(vertex.op);
  if (schema.annotates && vertex.inputs.empty())
    vertex.arguments.emplace(kLinesUpWith, is_upright ? "upright" : "stored");
  if (schema.role != Role::remote_part) return;
  Graph inner = deserialize(vertex.arguments.at("graph").get<std::string>());
  const std::string fetch = schema.outputs_of(vertex)[output];
  const auto fetched = std::ranges::find(inner.outputs, fetch, &GraphOutput::name);
  if (fetched == inner.outputs.end()) return;
  Vertex& source = inner.vertices[fetched->port.vertex];
  const Vertex before = source;
  tell_reader(source, fetched->port.output, is_upright, schemas);
  if (source != before) vertex.arguments["graph"] = serialize(inner);
}

std::vector<Port> photos_from(int source, const Photos& photos) {
  std::vector<Port> files;
  for (const auto& [file, is_upright] : photos) {
    if (file.vertex == source) files.push_back(file);
  }
  return files;
}

// The file of the photo that a mask belongs to. That is the decoder's second input if it has one,
// or else the only photo from the mask's reader, or else the only photo in the graph.
std::optional<Port> photo_of_mask(int index, const std::vector<BoundNode>& vertices,
                                  const Photos& photos) {
  const std::vector<Port>& inputs = vertices[index].vertex.inputs;
  if (inputs.size() > 1) return file_of(inputs[1], vertices);
  const Port own = file_of(inputs[0], vertices);
  std::vector<Port> files = photos_from(own.vertex, photos);
  if (files.empty() && photos.size() == 1 && vertices[index].outputs[0].meaning == Meaning::mask) {
    // Only a vertex without sources is sure to have every sample. Any other may lie in a branch,
    // and lack samples that the mask has.
    const Port only = photos.begin()->first;
    if (vertices[only.vertex].vertex.sources().empty()) files = {only};
  }
  if (files.size() != 1 || files[0] == own) return std::nullopt;
  return files[0];
}

bool is_unsettled(const BoundNode& bound, const std::vector<BoundNode>& vertices) {
  const bool follows = is_decoder(bound) ? decodes_mask(bound, vertices) : bound.schema->annotates;
  return follows && !bound.has(kLinesUpWith);
}

// Restores the rule that sources come first, by moving each late source to just before its first
// user.
void put_sources_first(Graph& graph) {
  std::vector<Vertex> vertices;
  std::vector<int> new_index(graph.vertices.size(), -1);
  const auto place = [&](const auto& self, int index) -> int {
    if (new_index[index] >= 0) return new_index[index];
    Vertex vertex = std::move(graph.vertices[index]);
    Vertex::visit_sources(vertex, [&](Port& port) { port.vertex = self(self, port.vertex); });
    vertices.push_back(std::move(vertex));
    return new_index[index] = static_cast<int>(vertices.size()) - 1;
  };
  for (int index = 0; index < std::ssize(new_index); ++index) place(place, index);
  for (GraphOutput& output : graph.outputs) output.port.vertex = new_index[output.port.vertex];
  graph.vertices = std::move(vertices);
}

}  // namespace

std::map<int, Vertex> line_up_changes(const std::vector<BoundNode>& vertices,
                                      const SchemaSet& schemas) {
  // Finding the photos plans the graphs within run_graph vertices, which is slow. So it is skipped
  // if no vertex could change.
  const auto may_change = [&](const BoundNode& bound) {
    return is_unsettled(bound, vertices) ||
           (bound.role() == Role::remote_part && bound.inputs.empty());
  };
  if (std::ranges::none_of(vertices, may_change)) return {};

  const Photos photos = find_photos(vertices, schemas);
  std::map<int, Vertex> changes;
  for (int index = 0; index < std::ssize(vertices); ++index) {
    const BoundNode& bound = vertices[index];
    if (!may_change(bound)) continue;
    Vertex vertex = bound.vertex;
    if (!is_decoder(bound)) {
      for (const Port file : photos_from(index, photos))
        tell_reader(vertex, file.output, photos.at(file), schemas);
    } else if (const std::optional<Port> file = photo_of_mask(index, vertices, photos);
               file && photos.contains(*file)) {
      if (vertex.inputs.size() == 1) vertex.inputs.push_back(*file);
      vertex.arguments[kLinesUpWith] = photos.at(*file) ? "upright" : "stored";
    }
    if (vertex != bound.vertex) changes[index] = std::move(vertex);
  }
  return changes;
}

bool line_up_annotations(Graph& graph, const std::vector<BoundNode>& vertices,
                         const SchemaSet& schemas) {
  std::map<int, Vertex> changes = line_up_changes(vertices, schemas);
  for (int index = 0; index < std::ssize(vertices); ++index) {
    // A decoder that was given its photo needs nothing more.
    const BoundNode& bound = vertices[index];
    if (changes.contains(index) || !is_unsettled(bound, vertices) || bound.inputs.size() > 1)
      continue;
    changes.emplace(index, bound.vertex).first->second.arguments[kLinesUpWith] = "nothing";
  }
  for (auto& [index, vertex] : changes) graph.vertices[index] = std::move(vertex);
  put_sources_first(graph);
  return !changes.empty();
}

}  // namespace headrace

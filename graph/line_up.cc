#include "graph/line_up.h"

#include <algorithm>
#include <optional>
#include <string>

namespace headrace {
namespace {

// For each file that is decoded as a photo, whether its first decoder turns it upright.
using Photos = std::map<Port, bool>;

bool is_decoder(const BoundNode& bound) { return static_cast<bool>(bound.schema->turns_upright); }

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

Photos find_photos(const std::vector<BoundNode>& nodes) {
  Photos photos;
  for (const BoundNode& bound : nodes) {
    if (is_decoder(bound) && !decodes_mask(bound, nodes))
      photos.emplace(file_of(bound.node.inputs[0], nodes), bound.schema->turns_upright(bound));
  }
  return photos;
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
    if (nodes[only.node].schema->needs_whole_steps) files = {only};
  }
  if (files.size() != 1 || files[0] == own || files[0].node >= index) return std::nullopt;
  return files[0];
}

bool is_unsettled(const BoundNode& bound, const std::vector<BoundNode>& nodes) {
  const bool follows = is_decoder(bound) ? decodes_mask(bound, nodes) : bound.schema->annotates;
  return follows && !bound.has(kLinesUpWith);
}

}  // namespace

std::map<int, Node> line_up_changes(const std::vector<BoundNode>& nodes) {
  const Photos photos = find_photos(nodes);
  std::map<int, Node> changes;
  for (int index = 0; index < std::ssize(nodes); ++index) {
    if (!is_unsettled(nodes[index], nodes)) continue;
    Node node = nodes[index].node;
    std::optional<Port> photo;
    if (is_decoder(nodes[index])) {
      photo = photo_of_mask(index, nodes, photos);
      if (photo && node.inputs.size() == 1) node.inputs.push_back(*photo);
    } else if (const std::vector<Port> files = photos_from(index, photos); !files.empty()) {
      photo = files.front();
    }
    if (!photo || !photos.contains(*photo)) continue;
    node.arguments[kLinesUpWith] = photos.at(*photo) ? "upright" : "stored";
    changes[index] = std::move(node);
  }
  return changes;
}

bool line_up_annotations(Graph& graph, const std::vector<BoundNode>& nodes) {
  std::map<int, Node> changes = line_up_changes(nodes);
  bool has_changed = false;
  for (int index = 0; index < std::ssize(nodes); ++index) {
    Node& node = graph.nodes[index];
    const bool was_unsettled = is_unsettled(nodes[index], nodes);
    if (changes.contains(index)) node = std::move(changes[index]);
    if (was_unsettled && node.inputs.size() < 2) node.arguments.emplace(kLinesUpWith, "nothing");
    has_changed = has_changed || was_unsettled;
  }
  return has_changed;
}

}  // namespace headrace

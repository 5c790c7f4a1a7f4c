#pragma once

#include <map>
#include <vector>

#include "graph/bound_node.h"

// A decoder may turn a photo upright, and its annotations must then turn with it. They come from
// other operators: a reader that `annotates`, or the decoder of a mask. This pass tells each of
// those how its photo is decoded, and gives a mask's decoder the photo's file as a second input.
// Each of them can then work alone, on any machine. For example:
//
//   photo   = decoders.image(files.image)
//   classes = decoders.image(files.mask)
//
// If `photo` is turned upright, `classes` gets `files.image` as its second input and the argument
// lines_up_with="upright". It can then read the photo's orientation from that file.
namespace headrace {

// The argument that this pass sets: "upright", "stored" or "nothing".
inline constexpr const char* kLinesUpWith = "lines_up_with";

// Finds the vertices that lack that argument and whose photo is known, and returns their changed
// forms by index. A mask's decoder may gain an input from a vertex that comes after it, so the
// caller must restore the order.
std::map<int, Vertex> line_up_changes(const std::vector<BoundNode>& vertices,
                                      const SchemaSet& schemas);

// Makes those changes, and sets the argument to "nothing" where no photo is known. Otherwise a
// node, which plans only its part of the graph, could decide differently. `vertices` are those of
// `graph`. Returns whether any changed.
bool line_up_annotations(Graph& graph, const std::vector<BoundNode>& vertices,
                         const SchemaSet& schemas);

}  // namespace headrace

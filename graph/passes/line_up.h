#pragma once

#include <map>
#include <vector>

#include "graph/bound_node.h"

// A decoder may turn a photo upright, and its annotations must then turn with it. They come from
// other operators: a reader that `annotates`, or the decoder of a mask. This pass tells each of
// those how its photo is decoded, and gives a mask's decoder the photo's file as a second input.
// So each of them can work alone afterwards, on any machine.
namespace headrace {

// Their argument: "upright", "stored" or "nothing".
inline constexpr const char* kLinesUpWith = "lines_up_with";

// The vertices that lack that argument and whose photo is known, as they must become, by index. A
// mask's decoder may then come before the source of its second input.
std::map<int, Vertex> line_up_changes(const std::vector<BoundNode>& vertices,
                                      const SchemaSet& schemas);

// Makes those changes, and settles the others on "nothing", so that a part which is cut from the
// graph cannot come to another result. `vertices` are those of `graph`. Returns whether any
// changed.
bool line_up_annotations(Graph& graph, const std::vector<BoundNode>& vertices,
                         const SchemaSet& schemas);

}  // namespace headrace

#pragma once

#include <vector>

#include "graph/bound_node.h"

// An operator that gives frames has other outputs too, and a reader also waits for storage. So it
// cannot be fused with the crop that follows it. This pass has it give its frames as the packets
// that hold them, and adds a decoder for those, which can be:
//
//   readers.video ---------------------------> random_resized_crop
//   readers.video(packed) -> decoders.clip --> random_resized_crop
namespace headrace {

// `vertices` are those of the graph, bound. Returns whether it has changed the graph.
bool decode_clips_apart(Graph& graph, const std::vector<BoundNode>& vertices);

}  // namespace headrace

#pragma once

#include <vector>

#include "graph/bound_node.h"

namespace headrace {

// Divides the vertices into chains that each run as one kernel; most hold a single vertex. Within a
// chain, each vertex is the only user of the one before, through its first input. Every chain comes
// after the chains that it takes data from.
std::vector<std::vector<int>> fuse(const std::vector<BoundNode>& vertices,
                                   const std::vector<GraphOutput>& outputs);

}  // namespace headrace

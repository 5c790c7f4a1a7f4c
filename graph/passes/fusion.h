#pragma once

#include <vector>

#include "graph/bound_node.h"

namespace headrace {

// Divides the nodes into chains that each run as one kernel; most hold a single node. Within a
// chain, each node is the only reader of the one before, through its first input.
std::vector<std::vector<int>> fuse(const std::vector<BoundNode>& nodes,
                                   const std::vector<GraphOutput>& outputs);

}  // namespace headrace

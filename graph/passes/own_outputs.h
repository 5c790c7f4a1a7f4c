#pragma once

#include <cstddef>
#include <vector>

#include "graph/bound_node.h"

// The consumer may change an output in place. So an output is copied if it would otherwise share
// its memory with another output, or with the input of work that is still queued on a GPU.
namespace headrace {

// The indexes in `outputs` of those that must be copied.
std::vector<std::size_t> outputs_to_copy(const std::vector<BoundNode>& vertices,
                                         const std::vector<Port>& outputs);

// The vertex that makes such a copy of `port`, an output of `source`.
Vertex copy_for_output(const std::string& output, const Vertex& source, Port port);

// Adds those vertices. `vertices` are those of `graph`. Returns whether there were any.
bool separate_outputs(Graph& graph, const std::vector<BoundNode>& vertices);

}  // namespace headrace

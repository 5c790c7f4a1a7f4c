#pragma once

#include <vector>

#include "graph/bound_node.h"
#include "graph/graph.h"

namespace headrace {

// Writes each expression or cast that a single expression reads into that user's formula, and
// each expression that a single cast reads likewise. Pruning then drops them. Every term keeps its
// type, so no result changes. `bound` describes the vertices of `graph`.
// Returns whether anything changed.
bool fuse_expressions(Graph& graph, const std::vector<BoundNode>& bound, const SchemaSet& schemas);

}  // namespace headrace

#pragma once

#include <vector>

#include "graph/bound_node.h"
#include "graph/graph.h"

namespace headrace {

// Writes an expression or a cast into the formula of its only user, if that user is an expression.
// A cast takes in an expression in the same way. The absorbed vertices stay in the graph until it
// is pruned. `bound` describes the vertices of `graph`. Returns whether anything changed.
bool fuse_expressions(Graph& graph, const std::vector<BoundNode>& bound, const SchemaSet& schemas);

}  // namespace headrace

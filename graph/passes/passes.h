#pragma once

#include <string>
#include <vector>

#include "graph/bound_node.h"
#include "graph/graph.h"
#include "graph/schema.h"
#include "graph/plan.h"

namespace headrace {

// True if the node runs even when no output needs it.
bool is_kept(const Node& node, const Schema& schema);

// Drops the nodes that neither an output nor a kept node needs, and returns their names.
std::vector<std::string> prune(Graph& graph, const SchemaSet& schemas);

// Replaces each node that must give the same data as an earlier one.
std::vector<Merge> merge_duplicates(Graph& graph, const SchemaSet& schemas);

// A hash of all that decides the outputs' values and the effects. It ignores the batch size, the
// pipeline's seed, devices, data locations, source lines and spelled-out defaults.
std::string fingerprint(const std::vector<BoundNode>& nodes,
                        const std::vector<GraphOutput>& outputs, const SchemaSet& schemas);

}  // namespace headrace

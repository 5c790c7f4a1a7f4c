#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/bound_node.h"
#include "graph/graph.h"
#include "graph/passes/subgraph.h"

namespace headrace {

// For example "files.data", or "photo" for an operator with one output.
std::string port_name(const std::vector<BoundNode>& vertices, Port port);

// Replaces each part of a placed graph that nodes are to run by a run_graph operator. A part that
// feeds another remote part ends up inside it, so that its data does not pass through the consumer.
void distribute(Graph& graph, const SchemaSet& schemas);

}  // namespace headrace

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

// Replaces each part of the graph that is to run on nodes by a run_graph vertex. `graph` must be
// placed on devices. A part whose data goes to another remote part ends up inside that one, so that
// the data does not pass through the consumer.
void distribute(Graph& graph, const SchemaSet& schemas);

}  // namespace headrace

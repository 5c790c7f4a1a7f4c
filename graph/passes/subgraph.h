#pragma once

#include <string>

#include "graph/bound_node.h"
#include "graph/graph.h"

// The graphs that run_graph operators hold, in serialized form, as an argument.
namespace headrace {

inline constexpr const char* kRunGraphOp = "run_graph";
inline constexpr const char* kFeedOp = "feed";

// Its feeds have the layout and the meaning of the inputs, unless they declare their own.
Graph fed_graph_of(const BoundNode& run_graph, const SchemaSet& schemas);
// The same, with all its outputs on the CPU.
Graph subgraph_of(const BoundNode& run_graph, const SchemaSet& schemas);
void move_outputs_to_cpu(Graph& graph, const SchemaSet& schemas);

// Makes absolute each relative data path that exists here. Nodes look for the others in their root.
void anchor_paths(Graph& graph, const SchemaSet& schemas);

// A valid subgraph less its source lines and data locations, for fingerprints.
std::string without_locations(const std::string& subgraph, const SchemaSet& schemas);

}  // namespace headrace

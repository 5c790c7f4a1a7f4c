#pragma once

#include <functional>
#include <string>

#include "graph/bound_node.h"
#include "graph/graph.h"

// A run_graph vertex holds an inner graph, serialized in its argument `graph`. These functions work
// on such graphs.
namespace headrace {

inline constexpr const char* kRunGraphOp = "run_graph";
inline constexpr const char* kFeedOp = "feed";

// The inner graph of `run_graph`. Each feed gets the layout and the meaning of the input that it
// stands for, unless it declares its own.
Graph fed_graph_of(const BoundNode& run_graph, const SchemaSet& schemas);
// The same, with all its outputs on the CPU.
Graph subgraph_of(const BoundNode& run_graph, const SchemaSet& schemas);
void move_outputs_to_cpu(Graph& graph, const SchemaSet& schemas);

// Replaces each data path that nodes will read, in inner graphs too.
using ChangeLocation = std::function<std::string(const std::string&)>;
void change_locations(Graph& graph, const SchemaSet& schemas, const ChangeLocation& change);
// Makes each relative data path absolute if it exists on this machine. The others stay relative,
// and each node looks for them under its data root.
void anchor_paths(Graph& graph, const SchemaSet& schemas);

// Removes source lines, sites and data locations from a serialized graph, which must be valid.
// Fingerprints hash the result, so that moving a file does not change them.
std::string without_locations(const std::string& subgraph, const SchemaSet& schemas);

}  // namespace headrace

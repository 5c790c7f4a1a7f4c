#pragma once

#include <string>
#include <vector>

#include "graph/bound_node.h"
#include "graph/graph.h"
#include "graph/plan.h"
#include "graph/schema.h"

namespace headrace {

// True if the vertex runs even when no output needs it.
bool is_kept(const Vertex& vertex, const Schema& schema);

// Drops the vertices that neither an output nor a kept vertex needs, and returns their names.
std::vector<std::string> prune(Graph& graph, const SchemaSet& schemas);

// Drops each vertex that is sure to give the same data as an earlier one, and points its users at
// that one.
std::vector<Merge> merge_duplicates(Graph& graph, const SchemaSet& schemas);

}  // namespace headrace

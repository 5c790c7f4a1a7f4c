#pragma once

#include <string>
#include <vector>

#include "graph/bound_node.h"
#include "graph/graph.h"
#include "graph/schema.h"

// The one validator, whether a graph comes from the builder, a pipeline file or its binary form.
// Everything here throws GraphError.
namespace headrace {

// The argument that a keyword stands for, after renaming. Null if the keyword is to be dropped.
// Appends what the user should be warned of.
const ArgumentSpec* resolve_keyword(const Schema& schema, const std::string& keyword,
                                    std::vector<std::string>& warnings);

// Checks what needs no other vertex: the input count, and each argument's name, kind and type.
// Brings arguments to their current names and own types.
void check_call(const Schema& schema, Vertex& vertex);

// Refuses readers, writers and the like, for a call within a conditional.
void check_branch_allowed(const Schema& schema, const Vertex& vertex);

// Checks limits, that sources exist and come first, and that outputs have distinct names.
void check_structure(const Graph& graph, const SchemaSet& schemas);

// Checks the rest, and infers the spec of every output. `graph` must be placed on devices, and
// pruned, since a vertex that never runs need not be complete.
std::vector<BoundNode> bind_vertices(const Graph& graph, const SchemaSet& schemas);
// One step of that. The caller names the vertex in errors.
BoundNode bind_vertex(const Vertex& vertex, const Graph& graph, const SchemaSet& schemas,
                      const std::vector<BoundNode>& earlier);

}  // namespace headrace

#pragma once

#include <string>
#include <vector>

#include "graph/bound_node.h"
#include "graph/graph.h"
#include "graph/schema.h"

// The one validator, whether a graph comes from the builder, a pipeline file or its binary form.
// Everything here throws GraphError.
namespace headrace {

// The argument that a keyword stands for, which may have been renamed. Null if the keyword is to be
// ignored. Either case appends to `warnings`.
const ArgumentSpec* resolve_keyword(const Schema& schema, const std::string& keyword,
                                    std::vector<std::string>& warnings);

// Checks all that can be checked without the other vertices: the input count, and each argument's
// name, kind and type. It also rewrites the arguments of `vertex` to their current names and their
// declared types.
void check_call(const Schema& schema, Vertex& vertex);

// Call it for a vertex within a conditional. It refuses operators that must see every sample of a
// step, such as readers and writers.
void check_branch_allowed(const Schema& schema, const Vertex& vertex);

// Checks limits, that sources exist and come first, and that outputs have distinct names.
void check_structure(const Graph& graph, const SchemaSet& schemas);

// Checks the rest, and infers the spec of every output. `graph` must be placed on devices, and
// pruned, since a vertex that never runs need not be complete.
std::vector<BoundNode> bind_vertices(const Graph& graph, const SchemaSet& schemas);
// Does that for one vertex, given the bound vertices before it. Its errors do not name the vertex,
// so the caller must.
BoundNode bind_vertex(const Vertex& vertex, const Graph& graph, const SchemaSet& schemas,
                      const std::vector<BoundNode>& earlier);

void check_input_count(const Schema& schema, std::int64_t count);

}  // namespace headrace

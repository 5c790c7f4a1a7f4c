#pragma once

#include <cstdint>

#include "graph/bound_node.h"
#include "graph/graph.h"
#include "graph/schema.h"

// The order seed decides the shuffle, the readers' draws among records, and the replacements for
// bad samples. Ranks see each sample once between them only if they all have the same order seed.
namespace headrace {

// Returns the order seed that `graph` has when RunOptions::order_seed is not set. That is the
// `seed` argument of a reader, if one has it, and otherwise the graph's seed. It reads no data.
std::uint64_t own_order_seed(const Graph& graph, const SchemaSet& schemas);

// If the vertex is a reader, makes it draw its records by `seed`.
void impose_order_seed(BoundNode& node, std::uint64_t seed);
// Does the same for all readers of a part, and of the parts nested in it. Nodes plan a part for
// themselves, so here the seed is stored as each reader's `seed` argument.
void impose_order_seed(Graph& graph, const SchemaSet& schemas, std::uint64_t seed);

}  // namespace headrace

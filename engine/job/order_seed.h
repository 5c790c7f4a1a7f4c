#pragma once

#include <cstdint>

#include "graph/bound_node.h"
#include "graph/graph.h"
#include "graph/schema.h"

// The seed of an epoch's order: of the shuffle, of the readers' draws among records, and of
// replacements. Ranks cover an epoch together only if they share it.
namespace headrace {

// What `graph` orders by when RunOptions::order_seed is not set: the `seed` argument of a reader
// that has one, and else the graph's seed. It reads no data.
std::uint64_t own_order_seed(const Graph& graph, const SchemaSet& schemas);

// Makes the node draw its records by `seed`, if it is a reader.
void impose_order_seed(BoundNode& node, std::uint64_t seed);
// Likewise for all readers of a graph that is sent to nodes, and of the graphs within it.
void impose_order_seed(Graph& graph, const SchemaSet& schemas, std::uint64_t seed);

}  // namespace headrace

#pragma once

#include <string>
#include <string_view>

#include "graph/graph.h"

// The binary form of a graph.
namespace headrace {

std::string serialize(const Graph& graph);

bool is_serialized_graph(std::string_view bytes);

// Throws GraphError if `bytes` is not whole. Planning checks what the graph means.
Graph deserialize(std::string_view bytes);

}  // namespace headrace

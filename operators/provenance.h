#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/schema.h"

// The code, beyond Headrace's own, that decides a sample's bytes. Machines must agree on it.
namespace headrace {

// The name and version of each library that decodes, encodes or resamples.
std::vector<std::string> library_versions();

// For each kind of operator in `graph` that a plugin added: its name and the digest of the plugin's
// file. Sorted.
std::vector<std::string> plugins_of(const Graph& graph, const SchemaSet& schemas);

}  // namespace headrace

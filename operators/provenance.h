#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/schema.h"

// Names the code other than Headrace's own that decides a sample's bytes: libraries and plugins.
// The machines of a job compare these lists, since other code could give other bytes.
namespace headrace {

// The name and version of each library that decodes, encodes or resamples.
std::vector<std::string> library_versions();

// Such as "glibc 2.36". Its releases round `log`, `tanh` and the like differently, which shows in
// float64 but hardly in other types. So nodes may differ in it, and audits decide.
std::string c_library_version();

// Returns a sorted list with an entry for each operator in `graph` that comes from a plugin. The
// entry holds the operator's name and the digest of the plugin's file.
std::vector<std::string> plugins_of(const Graph& graph, const SchemaSet& schemas);

}  // namespace headrace

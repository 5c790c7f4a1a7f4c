#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/bound_node.h"

namespace headrace {

// A site says where a vertex runs: at the consumer, on any node, or on the nodes that have a
// certain label. In the last case the site is that label.
inline constexpr const char* kLocalSite = "local";
inline constexpr const char* kAnyNodeSite = "";
// Every node that has a GPU has this label.
inline constexpr const char* kGpuLabel = "gpu";
// Every node that allows any Python module has this one.
inline constexpr const char* kPythonLabel = "python";
// An operator that calls Python can run on such a node if it has this argument.
inline constexpr const char* kProgramArgument = "program";

// The size of one sample. A varying extent is guessed: as the length of a typical photo's file if
// there is one axis, and otherwise as the side of a typical photo.
std::int64_t estimated_bytes(const TensorSpec& spec);

// The site of each vertex. All that can run on nodes does, except for cheap vertices at the end of
// the graph that make the data larger. Throws GraphError if a vertex has a `place` where it cannot
// run.
std::vector<std::string> choose_sites(const std::vector<BoundNode>& vertices,
                                      const std::vector<GraphOutput>& outputs);

}  // namespace headrace

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/bound_node.h"

namespace headrace {

// A site is one of these, or the label that a node must have.
inline constexpr const char* kLocalSite = "local";
inline constexpr const char* kAnyNodeSite = "";
// Every node that has a GPU has this label.
inline constexpr const char* kGpuLabel = "gpu";

// Per sample. A varying extent is guessed as a typical photo's, or its file's.
std::int64_t estimated_bytes(const TensorSpec& spec);

// Where each node should run. All that can goes to nodes, but for a tail of cheap operators that
// would only make more bytes cross. Throws GraphError for a pin that cannot be honoured.
std::vector<std::string> choose_sites(const std::vector<BoundNode>& vertices,
                                      const std::vector<GraphOutput>& outputs);

}  // namespace headrace

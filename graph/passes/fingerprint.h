#pragma once

#include <string>
#include <vector>

#include "graph/bound_node.h"

namespace headrace {

// A hash of everything that decides the values of the outputs and what writers write. It ignores
// the batch size, the pipeline's seed, devices, data locations, source lines, and arguments that
// are set to their defaults.
std::string fingerprint(const std::vector<BoundNode>& vertices,
                        const std::vector<GraphOutput>& outputs, const SchemaSet& schemas);

}  // namespace headrace

#pragma once

#include <vector>

#include "graph/bound_node.h"

// For operators such as `python_function`, whose outputs cannot be inferred, so that the user
// declares them through arguments.
namespace headrace {

std::vector<ArgumentSpec> declared_spec_arguments();

// Returns the specs of `count` outputs. If the arguments give no dtype, rank or layout for output
// n, that of input n is used, if there is one. Extents are never taken over: without `shape` they
// vary.
std::vector<TensorSpec> declared_specs(const BoundNode& node, std::size_t count);

}  // namespace headrace

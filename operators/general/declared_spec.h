#pragma once

#include <vector>

#include "graph/bound_node.h"

// For an operator whose outputs the user must describe.
namespace headrace {

std::vector<ArgumentSpec> declared_spec_arguments();

// What is not declared of output n is as in input n, if there is one, with extents that vary.
std::vector<TensorSpec> declared_specs(const BoundNode& node, std::size_t count);

}  // namespace headrace

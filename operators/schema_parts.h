#pragma once

#include "graph/bound_node.h"

// Pieces that many schemas share.
namespace headrace {

ArgumentSpec flag_argument(const char* name, const char* doc, bool fallback = false);

// Throws GraphError unless the first input is uint8 with one axis.
void expect_file_bytes(const BoundNode& node);

}  // namespace headrace

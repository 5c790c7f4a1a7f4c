#pragma once

#include "graph/graph.h"
#include "graph/schema.h"

namespace headrace {

inline constexpr const char* kCutoutOp = "decoders.jpeg_window";
// Whose random draws it repeats.
inline constexpr const char* kRandomCropOp = "random_resized_crop";

// Where files would travel from nodes to a GPU that decodes only a random window of each, adds an
// operator on the nodes that sends just that window. `graph` must be placed on devices.
void cut_out_on_nodes(Graph& graph, const SchemaSet& schemas);

}  // namespace headrace

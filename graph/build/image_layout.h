#pragma once

#include "graph/bound_node.h"

// Which axes of an array without a layout are its channels. Only an end of at most four can be.
namespace headrace {

// Gives the first input of `bound` the only layout that fits it. If its extents are not known yet,
// that is HWC, and the vertex `assumes_layout`. Throws GraphError if the layout would be a guess.
void settle_image_layout(BoundNode& bound);

// For each sample of a vertex that `assumes_layout`. Throws GraphError unless only HWC fits.
void check_assumed_layout(const Shape& shape);

}  // namespace headrace

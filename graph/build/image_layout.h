#pragma once

#include "graph/bound_node.h"

// Works out whether an image without a layout is HWC or CHW. The channels are the first or the last
// axis, and there are at most four. So [3, 224, 224] is CHW, [224, 224, 3] is HWC, and [3, 224, 3]
// is refused.
namespace headrace {

// Gives the first input of `bound` the only layout that fits it. If its extents are not known yet,
// that is HWC, and the vertex `assumes_layout`. Throws GraphError if the layout would be a guess.
void settle_image_layout(BoundNode& bound);

// Call it for each sample of a vertex that `assumes_layout`. Throws GraphError unless HWC is the
// only layout that fits.
void check_assumed_layout(const Shape& shape);

}  // namespace headrace

#pragma once

#include "graph/graph.h"
#include "graph/schema.h"

namespace headrace {

// Say that nodes read photos, and the consumer's GPU decodes each and takes a random crop of it.
// Most of a file would cross the network for nothing. So this pass puts the decoder's `cutout_op`
// on the nodes. That repeats the crop's random draws, and sends only the part of the file that
// holds the crop's window. `graph` must be placed on devices.
void cut_out_on_nodes(Graph& graph, const SchemaSet& schemas);

}  // namespace headrace

#pragma once

#include "graph/graph.h"
#include "graph/schema.h"

namespace headrace {

// The operator that moves data to its own device. `.gpu()` and `.cpu()` become one.
inline constexpr const char* kTransferOp = "transfer";

Schema transfer_schema();

// The port that gives `source` on `device`: that of a transfer, which is appended unless it exists.
Port transfer(std::vector<Node>& nodes, Port source, Device device, const SchemaSet& schemas);

// Settles `auto`, drops transfers that move nothing, and inserts those that are missing. It never
// adds a download between two operators whose devices the user chose: that cost must be asked for.
void place_on_devices(Graph& graph, const SchemaSet& schemas, bool has_gpu);

}  // namespace headrace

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

// Does that node by node, in the graph's order.
class DevicePlacer {
 public:
  explicit DevicePlacer(const SchemaSet& schemas) : schemas_(schemas) {}

  void add(Node node, bool has_gpu);
  std::size_t added_count() const { return moved_to_.size(); }

  const std::vector<Node>& nodes() const { return placed_; }
  // Where an output of an added node is among `nodes`.
  Port new_port(Port port) const {
    return {moved_to_[port.node].node, moved_to_[port.node].output + port.output};
  }

 private:
  Port bring(Port source, Device device, std::string place);

  const SchemaSet& schemas_;
  std::vector<Node> placed_;
  std::vector<Port> moved_to_;  // Per added node: where its first output now is.
  std::vector<bool> was_automatic_;
};

}  // namespace headrace

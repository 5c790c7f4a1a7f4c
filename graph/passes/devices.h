#pragma once

#include "graph/graph.h"
#include "graph/schema.h"

namespace headrace {

// The operator that moves data to its own device. `.gpu()` and `.cpu()` become one.
inline constexpr const char* kTransferOp = "transfer";

Schema transfer_schema();

// Returns the output of a transfer that moves `source` to `device`. The transfer is appended to
// `vertices` unless they have one already.
Port transfer(std::vector<Vertex>& vertices, Port source, Device device, const SchemaSet& schemas);

// Settles `auto`, drops transfers that move nothing, and inserts those that are missing. It never
// adds a download between two vertices whose devices were given explicitly. A download is costly,
// so the pipeline must ask for it with `.cpu()`.
void place_on_devices(Graph& graph, const SchemaSet& schemas, bool has_gpu);

// Does the work of `place_on_devices` one vertex at a time, in the graph's order, so that debug
// mode can place a graph while it grows.
class DevicePlacer {
 public:
  explicit DevicePlacer(const SchemaSet& schemas) : schemas_(schemas) {}

  void add(Vertex vertex, bool has_gpu);
  std::size_t added_count() const { return moved_to_.size(); }

  const std::vector<Vertex>& vertices() const { return placed_; }
  // Where an output of an added vertex is among `vertices`.
  Port new_port(Port port) const {
    return {moved_to_[port.vertex].vertex, moved_to_[port.vertex].output + port.output};
  }

 private:
  Port bring(Port source, Device device, std::string place);

  const SchemaSet& schemas_;
  std::vector<Vertex> placed_;
  std::vector<Port> moved_to_;  // Per added vertex: where its first output now is.
  std::vector<bool> was_automatic_;
};

}  // namespace headrace

// Defines `connect_part`, which turns a job's options into the dispatcher's.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/job/job.h"
#include "graph/passes/subgraph.h"
#include "net/dispatch/dispatcher.h"
#include "operators/provenance.h"

namespace headrace {

std::unique_ptr<RemotePart> connect_part(PartRequest part, const SchemaSet& schemas,
                                         const RunOptions& options, BufferPool pool,
                                         const std::atomic<bool>* cancelled) {
  const ClusterOptions& cluster = options.cluster;
  const std::vector<std::string> nodes = part.nodes.empty() ? cluster.nodes : part.nodes;
  if (nodes.empty())
    throw GraphError("needs nodes to run on; give --nodes, or its argument 'nodes'");
  if (std::isnan(cluster.audit_share) || cluster.audit_share < 0 || cluster.audit_share > 1)
    throw GraphError(fmt::format("audit_share must be from 0 to 1, not {}", cluster.audit_share));
  if (!options.resources.files.is_restricted()) {
    anchor_paths(part.graph, schemas);
  } else if (std::ranges::any_of(nodes,
                                 [](const std::string& entry) { return entry.starts_with('@'); })) {
    throw GraphError("a node does not read lists of nodes from files; name the addresses");
  }
  const net::ClusterKey key =
      cluster.key ? *cluster.key : net::ClusterKey::load_or_create(cluster.key_file);
  return net::dispatch_to_nodes(
      part, {nodes, key, cluster.wait, options.optimize, std::move(pool), cancelled, options.trace,
             cluster.audit_share, options.shard, plugins_of(part.graph, schemas)});
}

}  // namespace headrace

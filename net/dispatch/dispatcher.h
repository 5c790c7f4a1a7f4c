#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "core/buffer_pool.h"
#include "core/trace.h"
#include "graph/sampler.h"
#include "net/cluster_key.h"
#include "operators/remote_part.h"

namespace headrace::net {

struct DispatchOptions {
  std::vector<std::string> nodes{};  // As `read_node_list` takes them.
  ClusterKey key{};
  std::chrono::milliseconds wait{};  // How long to wait when no node can compute a step.
  bool optimize = true;
  BufferPool pool{};                             // For results.
  const std::atomic<bool>* cancelled = nullptr;  // Ends the wait for the first node.
  std::shared_ptr<Trace> trace{};                // If set, it gets the timelines of the nodes.
  double audit_share = 0;
  RankShare share{};
  std::vector<std::string> plugins{};  // As `plugins_of` gives them.
};

// Runs the steps of `part` on whichever nodes have room, and moves them to others when a node
// fails. Returns once the nodes have registered the part. Throws Error, naming the nodes, if none
// does or if they disagree.
std::unique_ptr<RemotePart> dispatch_to_nodes(const PartRequest& part,
                                              const DispatchOptions& options);

}  // namespace headrace::net

#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "core/buffer_pool.h"
#include "core/trace.h"
#include "net/cluster_key.h"
#include "operators/remote_part.h"

namespace headrace::net {

struct DispatchOptions {
  std::vector<std::string> nodes{};  // As `read_node_list` takes them.
  ClusterKey key{};
  std::chrono::milliseconds wait{};  // How long to go without any node.
  bool optimize = true;
  BufferPool pool{};                             // For results.
  const std::atomic<bool>* cancelled = nullptr;  // Ends the wait for the first node.
  std::shared_ptr<Trace> trace{};                // If set, it gets the timelines of the nodes.
};

// Runs the steps of `part` on whichever of the nodes has room, through any failure. Returns once a
// node has registered it. Throws Error, naming the nodes, if none does or if they disagree.
std::unique_ptr<RemotePart> dispatch_to_nodes(const PartRequest& part,
                                              const DispatchOptions& options);

}  // namespace headrace::net

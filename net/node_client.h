#pragma once

#include <future>
#include <memory>

#include "graph/graph.h"
#include "net/address.h"
#include "net/cluster_key.h"
#include "net/messages.h"

namespace headrace::net {

// Talks to one node directly, without failover. Any thread may use it. All members, and the
// futures, throw RefusalError with the node's name.
class NodeClient {
 public:
  NodeClient(const Address& address, const ClusterKey& key);
  NodeClient(const NodeClient&) = delete;
  NodeClient& operator=(const NodeClient&) = delete;
  // The node then frees every graph of this client.
  ~NodeClient();

  const Hello& node() const;

  // Its `feed` operators are the feeds, and its outputs the fetches.
  Registered register_graph(const Graph& graph);
  void release(std::uint64_t handle);
  // Many steps may be under way at once. Every feed and fetch must be named, in any order. A bad
  // sample comes back as a gap; any other failure of an operator is an error.
  std::future<Result> run(Run step);

  Status status();
  // Returns the job's id once its graph is checked and its dataset listed.
  std::string submit(Submit job);
  void cancel(const std::string& job_id);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace headrace::net

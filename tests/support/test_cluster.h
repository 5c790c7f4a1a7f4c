#pragma once

#include <deque>

#include "actors/cluster_node.h"
#include "net/node_client.h"
#include "tests/support/support.h"

namespace headrace::test {

// Nodes in this process, reached over loopback with a key of their own.
class TestCluster {
 public:
  explicit TestCluster(int plain_nodes = 0) {
    for (int node = 0; node < plain_nodes; ++node) add();
  }

  ClusterNode& add(NodeOptions options = {}, Registry registry = Registry::builtin()) {
    options.listen.port = 0;
    options.key_file = key_file();
    options.threads = options.threads.value_or(1);
    options.data_roots.push_back(folder_.path());
    return nodes_.emplace_back(std::move(options), std::move(registry));
  }

  ClusterNode& operator[](std::size_t index) { return nodes_.at(index); }

  RunOptions with_nodes(RunOptions options = {}) const {
    options.cluster.key_file = key_file();
    for (const ClusterNode& node : nodes_) options.cluster.nodes.push_back(node.address().text());
    return options;
  }

  net::NodeClient client(std::size_t index = 0) const {
    return {nodes_.at(index).address(), net::ClusterKey::load_or_create(key_file())};
  }

 private:
  std::filesystem::path key_file() const { return folder_.path() / "key"; }

  TemporaryFolder folder_;
  std::deque<ClusterNode> nodes_;
};

}  // namespace headrace::test

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/profile.h"
#include "graph/graph.h"
#include "operators/source.h"
#include "operators/step.h"

namespace headrace {

// What a run_graph operator wants of the cluster.
struct PartRequest {
  std::string subject{};  // Names the operator at the start of error messages.
  Graph graph{};
  std::vector<std::string> feeds{};  // In the order of the operator's inputs.
  std::vector<std::string> fetches{};
  std::vector<TensorSpec> fetch_specs{};
  std::vector<std::string> labels{};  // A node must have all of these.
  std::vector<std::string> nodes{};   // Unless this is empty, it replaces the job's nodes.
};

// A part that is registered on nodes, as the consumer sees it. The dispatcher in net/ implements
// it. Thread-safe.
class RemotePart {
 public:
  virtual ~RemotePart() = default;

  // The dataset that the nodes have listed, or null if the part has no reader.
  virtual const Dataset* dataset() const = 0;
  // How many steps the nodes can hold now.
  virtual std::int64_t capacity() const = 0;
  // The latest profile from each node.
  virtual std::vector<Profile> profiles() const = 0;
  // Returns at once. Fills the outputs of `work`, with gaps if it fails, and then calls `done`.
  virtual void run(std::shared_ptr<StageWork> work, std::function<void()> done) = 0;
  // Says whether the consumer is waiting for a step. Until the first call, it is taken to be
  // waiting. Time without a usable node counts toward ClusterOptions::wait only while the consumer
  // waits.
  virtual void set_wanted(bool /*is_wanted*/) {}
  // Drops all steps and connections. No `done` runs after it.
  virtual void stop() = 0;
};

}  // namespace headrace

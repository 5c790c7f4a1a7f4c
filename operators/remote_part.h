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
  std::string subject{};  // Starts its error messages.
  Graph graph{};
  std::vector<std::string> feeds{};  // In the order of the operator's inputs.
  std::vector<std::string> fetches{};
  std::vector<TensorSpec> fetch_specs{};
  std::vector<std::string> labels{};  // That a node must have.
  std::vector<std::string> nodes{};   // In place of the job's, unless empty.
};

// A graph that is registered on nodes. Thread-safe.
class RemotePart {
 public:
  virtual ~RemotePart() = default;

  // As the nodes see it, or null.
  virtual const Dataset* dataset() const = 0;
  // How many steps the nodes can hold now.
  virtual std::int64_t capacity() const = 0;
  // The latest from each node.
  virtual std::vector<Profile> profiles() const = 0;
  // Returns at once. Fills the outputs of `work`, with gaps if it fails, and then calls `done`.
  virtual void run(std::shared_ptr<StageWork> work, std::function<void()> done) = 0;
  // Says whether the consumer is waiting for a step, as it is taken to be at first. An outage of
  // the nodes counts toward the job's patience only while it does.
  virtual void set_wanted(bool /*is_wanted*/) {}
  // Drops all steps and connections. No `done` runs after it.
  virtual void stop() = 0;
};

}  // namespace headrace

#pragma once

#include <functional>
#include <map>
#include <memory>

#include "actors/local/runtime.h"
#include "engine/job/job.h"

namespace headrace {

// Runs a part on a node, or the graph of a FedPipeline. It has a coordinator of its own but no
// scheduler, since the client chooses the steps. Its callbacks may be called from any thread, even
// after the destructor has returned, and must not wait.
class ServedGraph {
 public:
  struct Handlers {
    std::function<void(std::shared_ptr<const Job>)> opened;
    // Called if the graph could not be opened, or can run no more steps.
    std::function<void(const std::string& reason, bool is_machine_fault)> failed;
  };

  ServedGraph(Runtime& runtime, Graph graph, Registry registry, RunOptions options,
              Handlers handlers, bool is_on_node = true);
  ServedGraph(const ServedGraph&) = delete;
  ServedGraph& operator=(const ServedGraph&) = delete;
  // May block until the listing of the dataset has ended.
  ~ServedGraph();

  // Computes a step. Call it only after `opened`. `feeds` holds the batch for each `feed` stage, by
  // the stage's index, and `done` gets the plan's results.
  void run(SharedStep step, std::map<std::size_t, SharedBatch> feeds,
           std::function<void(std::vector<SharedBatch>)> done);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace headrace

#pragma once

#include <functional>
#include <map>
#include <memory>

#include "actors/local/runtime.h"
#include "engine/job/job.h"

namespace headrace {

// A graph whose steps come from a client, with a coordinator of its own. Callbacks come from any
// thread, even after the destructor, and must not wait.
class ServedGraph {
 public:
  struct Handlers {
    std::function<void(std::shared_ptr<const Job>)> opened;
    // It could not be opened, or can run no more steps.
    std::function<void(const std::string& reason, bool is_machine_fault)> failed;
  };

  ServedGraph(Runtime& runtime, Graph graph, Registry registry, RunOptions options,
              Handlers handlers);
  ServedGraph(const ServedGraph&) = delete;
  ServedGraph& operator=(const ServedGraph&) = delete;
  // Can wait for the dataset to be listed.
  ~ServedGraph();

  // Only once opened. `feeds` is by stage, and `done` gets the plan's results.
  void run(SharedStep step, std::map<std::size_t, SharedBatch> feeds,
           std::function<void(std::vector<SharedBatch>)> done);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace headrace

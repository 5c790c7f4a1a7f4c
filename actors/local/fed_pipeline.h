#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/profile.h"
#include "engine/run_options.h"
#include "operators/registry.h"

namespace headrace {

// A running graph whose steps the program chooses, and whose `feed` operators it supplies. That is
// for samplers that the engine cannot compute, such as PyTorch's. It has no epochs, checkpoints or
// error policy: a bad sample reaches the program as a gap. Thread-safe.
class FedPipeline {
 public:
  // Returns once the graph is planned and its nodes have it. Throws GraphError.
  FedPipeline(Graph graph, RunOptions options, Registry registry);
  FedPipeline(const FedPipeline&) = delete;
  FedPipeline& operator=(const FedPipeline&) = delete;
  ~FedPipeline();

  // Starts a step, and returns its ticket. `feeds` has a batch for each `feed`, by its name.
  std::int64_t submit(std::int64_t epoch, std::vector<std::int64_t> sample_ids,
                      std::vector<NamedBatch> feeds);
  // Gives the step's outputs, once. Returns nothing if they are not ready within `patience`.
  std::optional<std::vector<Batch>> take(std::int64_t ticket, std::chrono::milliseconds patience);
  void abandon(std::int64_t ticket);

  Profile profile() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace headrace

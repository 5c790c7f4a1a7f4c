#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "actors/run_options.h"
#include "gpu/context.h"
#include "graph/plan.h"
#include "operators/registry.h"
#include "operators/stage_runner.h"

namespace headrace {

// The GPU that a graph asks for, if there is one. A graph that asks for none opens none.
struct GpuChoice {
  GpuChoice(const Graph& graph, const RunOptions& options);

  std::shared_ptr<gpu::Accelerator> accelerator;
  std::string why_none;
};

// A planned graph with its operators made and its dataset listed. It never changes, so all actors
// and threads share it.
class Job {
 public:
  // Can take long. Throws GraphError or CheckpointError.
  Job(Graph graph, const Registry& registry, RunOptions options);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() = default;

  const RunOptions& options() const { return options_; }
  const Plan& plan() const { return plan_; }
  const StageRunner& runner(std::size_t stage) const { return runners_[stage]; }
  // The stage that decides the size and order of an epoch, or null.
  const StageRunner* reader() const { return reader_; }
  const Sampler& sampler() const { return sampler_; }
  // Null unless a stage uses the GPU.
  const std::shared_ptr<gpu::Context>& gpu() const { return gpu_; }
  // Where this run starts.
  const Checkpoint& start() const { return start_; }

 private:
  RunOptions options_;
  GpuChoice gpu_choice_;
  Plan plan_;
  std::shared_ptr<gpu::Context> gpu_;
  std::vector<StageRunner> runners_;
  const StageRunner* reader_;
  Sampler sampler_;
  Checkpoint start_;
};

// Throws GraphError for a count that is out of range.
void check_options(const RunOptions& options);

int thread_count(const RunOptions& options);

}  // namespace headrace

#pragma once

#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <vector>

#include "core/buffer_pool.h"
#include "core/profile.h"
#include "engine/debug_graph.h"
#include "engine/run_options.h"
#include "engine/step_result.h"
#include "gpu/consumer_stream.h"
#include "gpu/route_counts.h"
#include "graph/plan.h"
#include "operators/registry.h"

namespace headrace {

class Runtime;

// A running graph: the embedding API. It computes ahead of the consumer, within its byte budget.
// One thread at a time may use it, except for `cancel` and `profile`.
class Pipeline {
 public:
  // Returns once the graph is checked and the dataset listed. Throws GraphError or CheckpointError.
  // `runtime` is for a node's jobs, which share its threads.
  explicit Pipeline(Graph graph, RunOptions options = {}, Registry registry = Registry::builtin(),
                    Runtime* runtime = nullptr);
  // The same stream, computed on the calling thread as `define` adds each operator. It is called
  // anew for every step, the first time before this returns.
  static Pipeline debug(DefineStep define, std::int64_t batch_size, std::uint64_t seed = 0,
                        RunOptions options = {}, Registry registry = Registry::builtin());
  Pipeline(Pipeline&&) noexcept;
  Pipeline& operator=(Pipeline&&) noexcept;
  // Cancels, and waits for the samples that are being computed.
  ~Pipeline();

  // Waits for the next step, which is never empty. Nothing at the end, or after `cancel`. Throws
  // SampleError, MachineError or Error at the step that failed, and again until a `seek`.
  std::optional<StepResult> next() { return next_until(INT64_MAX); }
  // Likewise, but nothing once `last_epoch` is over. The next epoch is still computed ahead.
  std::optional<StepResult> next_until(std::int64_t last_epoch);

  // Goes on as a new pipeline would with that `first_epoch` or `resume_from`, but keeps the listing
  // of the dataset, the crop indexes and the connections to nodes. It drops the steps that were
  // computed ahead, and also works after the last step or one that failed. If it throws GraphError
  // or CheckpointError, the pipeline is where it was.
  void seek(std::int64_t epoch);
  void seek(const Checkpoint& checkpoint);

  // For taking GPU batches on a cudaStream_t of the pipeline's device. Throws Error if the
  // pipeline uses no GPU.
  gpu::ConsumerStream consumer_stream(void* cuda_stream) const;
  // `step` with its GPU outputs copied to the CPU. Waits for them.
  StepResult to_host(StepResult step);

  // Ends the job, and wakes a waiting `next`. Any thread may call it.
  void cancel();

  // Resumes just after the last step that `next` returned.
  const Checkpoint& checkpoint() const;

  const Plan& plan() const;
  // Null if the graph has no reader.
  const Dataset* dataset() const;
  // Nothing if the dataset has no size. A single rank does not deliver a step whose samples are all
  // skipped.
  std::optional<std::int64_t> steps_per_epoch() const;
  // Each bad sample met so far, once. Each is also logged when first met.
  const std::vector<PassedOver>& passed_over() const;
  // Counts a sample once in every epoch.
  std::int64_t passed_over_count() const;
  // Where the time has gone so far, here and on nodes. Any thread may call it. Debug mode counts
  // nothing.
  Profile profile() const;
  BufferPool::Stats buffer_stats() const;
  // Both are all zero without a GPU.
  BufferPool::Stats gpu_buffer_stats() const;
  gpu::RouteCounts decode_routes() const;

  // For `for (const StepResult& step : pipeline)`.
  class Iterator {
   public:
    explicit Iterator(Pipeline& pipeline) : pipeline_(&pipeline), step_(pipeline.next()) {}

    StepResult& operator*() { return step_.value(); }
    Iterator& operator++() {
      step_.reset();  // First, so that its buffers can serve the step that taking the next one
                      // starts.
      step_ = pipeline_->next();
      return *this;
    }
    bool operator==(std::default_sentinel_t /*end*/) const { return !step_; }

   private:
    Pipeline* pipeline_;
    std::optional<StepResult> step_;
  };
  Iterator begin() { return Iterator(*this); }
  static std::default_sentinel_t end() { return {}; }

 private:
  struct State;
  explicit Pipeline(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace headrace

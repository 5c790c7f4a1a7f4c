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

// A running graph, and the main class of the embedding API. It computes steps ahead of the
// consumer, within its memory budget. Only one thread at a time may use it, except for `cancel` and
// `profile`.
class Pipeline {
 public:
  // Returns once the graph is checked and the dataset listed. Throws GraphError or CheckpointError.
  // Leave `runtime` null. Only a node passes one, so that its jobs share its threads.
  explicit Pipeline(Graph graph, RunOptions options = {}, Registry registry = Registry::builtin(),
                    Runtime* runtime = nullptr);
  // Makes a pipeline in debug mode. It gives the same stream, but runs each operator on the calling
  // thread as soon as `define` adds it. `define` is called anew for every step, and for the first
  // step before this returns.
  static Pipeline debug(DefineStep define, std::int64_t batch_size, std::uint64_t seed = 0,
                        RunOptions options = {}, Registry registry = Registry::builtin());
  Pipeline(Pipeline&&) noexcept;
  Pipeline& operator=(Pipeline&&) noexcept;
  // Cancels, and waits for the samples that are being computed.
  ~Pipeline();

  // Waits for the next step, which is never empty. Returns nothing at the end of the stream, or
  // after `cancel`. When it reaches a step that failed, it throws SampleError, MachineError or
  // Error, and every later call throws the same until a `seek`.
  std::optional<StepResult> next() { return next_until(INT64_MAX); }
  // Like `next`, but returns nothing once `last_epoch` is over. The epoch after that is still
  // computed ahead.
  std::optional<StepResult> next_until(std::int64_t last_epoch);

  // Goes on as a new pipeline would with that `first_epoch` or `resume_from`, but keeps the listing
  // of the dataset, the crop indexes and the connections to nodes. It drops the steps that were
  // computed ahead, and also works after the last step or one that failed. If it throws GraphError
  // or CheckpointError, the pipeline is where it was.
  void seek(std::int64_t epoch);
  void seek(const Checkpoint& checkpoint);

  // Wraps a cudaStream_t of the pipeline's device, so that the consumer can use GPU batches on it.
  // Throws Error if the pipeline uses no GPU.
  gpu::ConsumerStream consumer_stream(void* cuda_stream) const;
  // Returns `step` with its GPU outputs copied to the CPU. It waits until the copies are done.
  StepResult to_host(StepResult step);

  // Ends the job, and wakes a waiting `next`. Any thread may call it.
  void cancel();

  // A checkpoint from which a job resumes just after the last step that `next` returned.
  const Checkpoint& checkpoint() const;

  const Plan& plan() const;
  // Null if the graph has no reader.
  const Dataset* dataset() const;
  // Returns nothing if the dataset has no size. A job with a single rank may deliver fewer steps,
  // since it leaves out a step whose samples were all skipped.
  std::optional<std::int64_t> steps_per_epoch() const;
  // The bad samples met so far, each listed once. Each is also logged when it is first met.
  const std::vector<PassedOver>& passed_over() const;
  // How often a sample was skipped or replaced. The same sample counts again in every epoch.
  std::int64_t passed_over_count() const;
  // Where the time has gone so far, here and on nodes. Any thread may call it. Debug mode counts
  // nothing.
  Profile profile() const;
  BufferPool::Stats buffer_stats() const;
  // Both are all zero without a GPU.
  BufferPool::Stats gpu_buffer_stats() const;
  gpu::RouteCounts decode_routes() const;

  // Lets a range-based `for` loop go through the steps.
  class Iterator {
   public:
    explicit Iterator(Pipeline& pipeline) : pipeline_(&pipeline), step_(pipeline.next()) {}

    StepResult& operator*() { return step_.value(); }
    Iterator& operator++() {
      // Let go of this step first. Taking the next one starts a further step, which can then reuse
      // these buffers.
      step_.reset();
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

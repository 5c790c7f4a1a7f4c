#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/job/meters.h"
#include "engine/job/writers.h"
#include "engine/run_options.h"
#include "engine/stages/stage_runner.h"
#include "gpu/context.h"
#include "graph/plan.h"
#include "operators/registry.h"
#include "operators/remote_part.h"

namespace headrace {

class CropIndexMemory;
class StreamBuffer;

// Opens the GPU if any vertex of the graph asks for one. If that fails, `accelerator` is null and
// `why_none` holds the reason, since the failure only matters to a vertex that needs a GPU.
struct GpuChoice {
  GpuChoice(const Graph& graph, const RunOptions& options);

  std::shared_ptr<gpu::Accelerator> accelerator;
  std::string why_none;
  bool was_optional = false;  // Some operator has device `auto`.
};

// What a job gets from the runtime that hosts it.
struct JobHost {
  BufferPool buffers;
  // The job reads this flag while it opens and while it computes, so the flag must outlive it.
  const std::atomic<bool>* cancelled = nullptr;
  bool is_served = false;    // The job is a part on a node, and a client chooses its steps.
  bool is_fed_here = false;  // The embedding program chooses its steps, and feeds them.
  // Debug mode computes the job's steps, so the plan is neither optimized nor sent to nodes.
  bool is_eager = false;
  std::shared_ptr<CropIndexMemory> crop_indexes{};  // May be null.
  // Debug mode reads its streaming sources before the job exists, so it passes in the buffer that
  // it uses. If this is null, the job makes its own.
  std::shared_ptr<StreamBuffer> streams{};
};

// Registers `part` on nodes. The batches that come back are received into buffers from `pool`.
std::unique_ptr<RemotePart> connect_part(PartRequest part, const SchemaSet& schemas,
                                         const RunOptions& options, BufferPool pool,
                                         const std::atomic<bool>* cancelled);

// Returns the epoch order of a reader's dataset, with the seed filled in. `reader` may also be a
// stage that runs a part with a reader in it, whose order already has its seed.
EpochOrder order_of(const StageRunner& reader);

// A planned graph with its operators made and its dataset listed. It never changes, so all actors
// and threads share it.
class Job {
 public:
  // Lists the dataset and connects to nodes, so it can take long. Throws GraphError or
  // CheckpointError.
  Job(Graph graph, const Registry& registry, RunOptions options, const JobHost& host);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() = default;

  const RunOptions& options() const { return options_; }
  const Plan& plan() const { return plan_; }
  const StageRunner& runner(std::size_t stage) const { return runners_[stage]; }
  // The datasets of all its readers, here and on nodes, combined into one. Unset if it has no
  // reader.
  const std::optional<Dataset>& dataset() const { return dataset_; }
  std::string sample_name(std::int64_t sample_id) const;
  const Sampler& sampler() const { return sampler_; }
  // Null unless a stage uses the GPU.
  const std::shared_ptr<gpu::Context>& gpu() const { return gpu_; }
  // Where this run starts.
  const Checkpoint& start() const { return start_.checkpoint; }
  Position first_computed() const { return start_.first_computed; }
  // Throws CheckpointError unless `checkpoint` comes from this job, or from another rank of it that
  // has the same order seed.
  void check_owner(const Checkpoint& checkpoint) const;
  // Readies the writers for a run from the position of `checkpoint`. Only the consumer's thread may
  // call it. Throws GraphError or CheckpointError.
  RunStart start_at(Checkpoint checkpoint) const;
  // True if the result of one sample can depend on the others of its step, here or in a part.
  bool mixes_batch() const { return mixes_batch_; }
  StreamBuffer& streams() const { return *streams_; }
  // Only the consumer's thread may use them.
  Writers& writers() const { return writers_; }
  // How many steps its nodes can hold now.
  std::int64_t remote_capacity() const;
  // Tells the dispatcher of each part whether the consumer is waiting for a step.
  void set_wanted(bool is_wanted) const;
  bool waits_for_storage() const;
  // The largest StepOperator::steps_at_once of its operators.
  int steps_at_once() const;
  const std::shared_ptr<Meters>& meters() const { return meters_; }
  Profile profile() const;

  // Stops the GPU's threads, the dispatchers and the worker pools, so that none of them sends an
  // actor another message.
  void stop() const;

 private:
  RunOptions options_;
  int threads_;
  GpuChoice gpu_choice_;
  std::uint64_t own_order_seed_;
  Plan plan_;
  bool mixes_batch_;
  std::shared_ptr<StreamBuffer> streams_;
  std::shared_ptr<gpu::Context> gpu_;
  BufferPool buffers_;
  std::vector<StageRunner> runners_;
  std::shared_ptr<Meters> meters_;
  std::vector<RemotePart*> remote_parts_;
  const StageRunner* reader_;  // Decides the size and order of an epoch. May be null.
  std::optional<Dataset> dataset_;
  Sampler sampler_;
  JobIdentity identity_;
  RunStart start_;
  mutable Writers writers_;
};

// Throws GraphError for a count that is out of range.
void check_options(const RunOptions& options);

int thread_count(const RunOptions& options);

}  // namespace headrace

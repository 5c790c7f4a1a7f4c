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

// The GPU that a graph asks for, if there is one. A graph that asks for none opens none.
struct GpuChoice {
  GpuChoice(const Graph& graph, const RunOptions& options);

  std::shared_ptr<gpu::Accelerator> accelerator;
  std::string why_none;
  bool was_optional = false;  // Some operator has device `auto`.
};

// What a job gets from the runtime that hosts it.
struct JobHost {
  BufferPool buffers;
  const std::atomic<bool>* cancelled = nullptr;  // Read while the job opens or computes.
  bool is_served = false;                        // Its steps come from a client.
  bool is_eager = false;  // Debug mode computes its steps, so the plan stays as it was written.
  std::shared_ptr<CropIndexMemory> crop_indexes{};  // May be null.
  // In debug mode, the buffer through which the streams are read. Otherwise the job makes one.
  std::shared_ptr<StreamBuffer> streams{};
};

// Registers `part` on nodes. Its results go into `pool`.
std::unique_ptr<RemotePart> connect_part(PartRequest part, const SchemaSet& schemas,
                                         const RunOptions& options, BufferPool pool,
                                         const std::atomic<bool>* cancelled);

// The order of `reader`, or of the graph that it runs on nodes, with its seed filled in.
EpochOrder order_of(const StageRunner& reader);

// A planned graph with its operators made and its dataset listed. It never changes, so all actors
// and threads share it.
class Job {
 public:
  // Can take long. Throws GraphError or CheckpointError.
  Job(Graph graph, const Registry& registry, RunOptions options, const JobHost& host);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() = default;

  const RunOptions& options() const { return options_; }
  const Plan& plan() const { return plan_; }
  const StageRunner& runner(std::size_t stage) const { return runners_[stage]; }
  // What its readers, here and on nodes, have found together.
  const std::optional<Dataset>& dataset() const { return dataset_; }
  std::string sample_name(std::int64_t sample_id) const;
  const Sampler& sampler() const { return sampler_; }
  // Null unless a stage uses the GPU.
  const std::shared_ptr<gpu::Context>& gpu() const { return gpu_; }
  // Where this run starts.
  const Checkpoint& start() const { return start_.checkpoint; }
  Position first_computed() const { return start_.first_computed; }
  // Throws CheckpointError unless `checkpoint` is this job's, or that of a rank with its order.
  void check_owner(const Checkpoint& checkpoint) const;
  // Readies the writers for a run from the position of `checkpoint`. Only the consumer's thread may
  // call it. Throws GraphError or CheckpointError.
  RunStart start_at(Checkpoint checkpoint) const;
  // True if an operator, here or in a graph within, reads other samples of its step.
  bool mixes_batch() const { return mixes_batch_; }
  StreamBuffer& streams() const { return *streams_; }
  // Only the consumer's thread may use them.
  Writers& writers() const { return writers_; }
  // How many steps its nodes can hold now.
  std::int64_t remote_capacity() const;
  // Tells its nodes' dispatchers whether the consumer is waiting for a step.
  void set_wanted(bool is_wanted) const;
  bool waits_for_storage() const;
  const std::shared_ptr<Meters>& meters() const { return meters_; }
  Profile profile() const;

  // After this, neither its GPU nor its nodes cause a message.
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

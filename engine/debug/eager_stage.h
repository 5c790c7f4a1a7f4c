#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/job/job.h"
#include "storage/cache/disk_cache.h"

namespace headrace {

// What all operators of a pipeline in debug mode share.
struct EagerSetup {
  Registry registry;
  RunOptions options;
  BufferPool buffers;
  std::int64_t batch_size = 1;
  std::uint64_t seed = 0;
  std::shared_ptr<gpu::Context> gpu{};  // Opened for the first operator that wants it.
  std::shared_ptr<DiskCache> cache{};
};

// A stage of one vertex, for debug mode. It runs the same code as a job's stage would, but on the
// calling thread, and returns only when the results are there.
class EagerStage {
 public:
  // `setup` must outlive it.
  EagerStage(BoundNode node, EagerSetup& setup);
  EagerStage(const EagerStage&) = delete;
  EagerStage& operator=(const EagerStage&) = delete;
  ~EagerStage();

  const StageRunner& runner() const { return runner_; }

  // Returns the vertex's outputs. If it takes a decision for its relation group, that comes last.
  std::vector<SharedBatch> run(SharedStep step, std::vector<SharedBatch> inputs) const;

 private:
  EagerSetup* setup_;
  Plan plan_;
  StageRunner runner_;
};

}  // namespace headrace

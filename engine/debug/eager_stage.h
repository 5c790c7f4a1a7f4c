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

// One operator with the kernels that a job would give it, run to its end on the calling thread.
class EagerStage {
 public:
  // `setup` must outlive it.
  EagerStage(BoundNode node, EagerSetup& setup);
  EagerStage(const EagerStage&) = delete;
  EagerStage& operator=(const EagerStage&) = delete;
  ~EagerStage();

  const StageRunner& runner() const { return runner_; }

  // Its outputs, and then its decision if it takes one.
  std::vector<SharedBatch> run(SharedStep step, std::vector<SharedBatch> inputs) const;

 private:
  EagerSetup* setup_;
  Plan plan_;
  StageRunner runner_;
};

}  // namespace headrace

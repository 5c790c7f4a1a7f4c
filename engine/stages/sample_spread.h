#pragma once

#include <memory>

#include "actors/local/job_context.h"
#include "core/system/compute_pool.h"
#include "engine/job/job.h"
#include "engine/stages/sleep_watch.h"

namespace headrace {

// Where the samples of one stage run.
struct SpreadSite {
  std::shared_ptr<JobContext> context;
  std::shared_ptr<const Job> job;  // Holding it keeps the stage's runner alive.
  std::size_t stage = 0;
  ComputePool* threads = nullptr;
  std::shared_ptr<SleepWatch> sleep_watch{};  // May be null.
};

// Runs `task` for each sample of `work` on the site's threads, and then calls `done`. Samples that
// the memory budget postpones run when there is room, and a machine's fault is tried again.
void spread_samples(SpreadSite site, std::shared_ptr<StageWork> work, SampleTask task,
                    StepDone done);

}  // namespace headrace

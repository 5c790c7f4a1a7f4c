#pragma once

#include <memory>

#include "engine/job/job.h"
#include "engine/job/job_context.h"

namespace headrace {

// Spreads the samples of one stage over the workers' threads. Samples that the memory budget
// postpones run when there is room, and a machine's fault is tried again.
std::shared_ptr<const SampleSpreader> spread_over_workers(std::shared_ptr<JobContext> context,
                                                          std::shared_ptr<const Job> job,
                                                          std::size_t stage);

}  // namespace headrace

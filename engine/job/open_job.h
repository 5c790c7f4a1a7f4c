#pragma once

#include <memory>

#include "engine/job/job.h"

namespace headrace {

// Makes a job, and migrates a checkpoint of release 0.1 on the way. That release listed fewer kinds
// of file by default. A job that began with the shorter list keeps it, so that its epochs stay
// whole.
std::shared_ptr<const Job> open_job(Graph graph, const Registry& registry, RunOptions options,
                                    const JobHost& host);

}  // namespace headrace

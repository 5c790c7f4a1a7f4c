#pragma once

#include <memory>

#include "engine/job/job.h"

namespace headrace {

// Makes a job. Unlike Job's constructor, it also accepts a checkpoint of release 0.1, whose readers
// listed fewer kinds of file by default. If the checkpoint does not fit, the job is made once more
// with that shorter list, so that it goes on with the dataset that it began with.
std::shared_ptr<const Job> open_job(Graph graph, const Registry& registry, RunOptions options,
                                    const JobHost& host);

}  // namespace headrace

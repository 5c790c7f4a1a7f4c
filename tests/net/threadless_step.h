#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "engine/job/job.h"

namespace headrace::test {

using OnResults = std::function<void(const std::vector<SharedBatch>&)>;

// Takes one step through the stages of a job, as its actors would, but on the caller's thread.
// `done` gets the plan's results: at once, unless the plan has remote parts. `feeds` is by stage.
void run_step(const Job& job, BufferPool& pool, SharedStep step,
              const std::map<std::size_t, SharedBatch>& feeds, OnResults done);

}  // namespace headrace::test

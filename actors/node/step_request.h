#pragma once

#include <map>

#include "engine/job/job.h"
#include "net/messages.h"

namespace headrace {

// A client's step, checked against the graph that is to run it.
struct StepRequest {
  // Throws net::RefusalError.
  StepRequest(const Job& job, net::Run run);

  // Makes the reply from the plan's results. A sample that failed in any result, fetched or not,
  // gets a gap in every fetch, so that the client learns of the failure.
  net::Result answer(const Job& job, const std::vector<SharedBatch>& results) const;

  std::int64_t client_step_id;
  bool is_excerpt;
  SharedStep step;
  std::map<std::size_t, SharedBatch> feeds;  // By the index of the `feed` stage.
  std::vector<std::size_t> fetches;          // Indexes into the plan's outputs.
  std::int64_t feed_bytes = 0;
};

}  // namespace headrace

#pragma once

#include "actors/local/messages.h"
#include "engine/job/job_context.h"

namespace headrace {

struct JobRequest {
  Graph graph;
  Registry registry;
  RunOptions options;
  bool is_served = false;    // Its steps come from a client.
  bool is_fed_here = false;  // Its steps come from the embedding program.
};

// The actor that runs one job: it has the graph validated and planned, spawns and watches an actor
// per stage, issues steps, and puts the results in the context's outbox. An exit message ends it
// and the others.
CoordinatorActor spawn_coordinator(caf::actor_system& system, std::shared_ptr<JobContext> context,
                                   JobRequest request);

}  // namespace headrace

#pragma once

#include <memory>
#include <vector>

#include "actors/local/messages.h"
#include "engine/job/job_context.h"

namespace headrace {

// Where one output of a stage goes.
struct Route {
  std::size_t output;
  Receiver receiver;
  std::size_t slot;
};

// An actor that joins the inputs of one stage by step, has the samples computed, and sends the
// outputs along `routes`. Any number of steps can be under way. `gpu` is null for a CPU stage.
OperatorActor spawn_operator_actor(caf::actor_system& system, std::shared_ptr<JobContext> context,
                                   std::shared_ptr<const Job> job, std::size_t stage,
                                   std::vector<Route> routes, GpuActor gpu);

}  // namespace headrace

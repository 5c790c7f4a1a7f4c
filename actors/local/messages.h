#pragma once

#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/typed_actor.hpp>

#include <cstddef>
#include <functional>
#include <map>
#include <memory>

#include "engine/job/job.h"
#include "engine/stages/stage_execution.h"
#include "operators/step.h"

// All that actors say to each other. For source files of this folder only, since it shows CAF.
namespace headrace::message {

// A batch for one input of a stage, or for one result of the plan.
struct Data {
  SharedStep step;
  std::size_t slot;
  SharedBatch batch;
};

// To a stage without inputs: compute this step.
struct Start {
  SharedStep step;
  SharedBatch fed;  // For a `feed`.
};

// To the coordinator of a graph on a node: compute this step for a client.
struct Serve {
  SharedStep step;
  std::map<std::size_t, SharedBatch> feeds;  // By stage.
  std::function<void(std::vector<SharedBatch> results)> done;
};

// From the compute pool to the actor that submitted the work.
struct Computed {
  std::shared_ptr<StageExecution> execution;
};

// To a GPU actor: the host's part of this work is done.
struct Launch {
  std::size_t stage;
  std::shared_ptr<StageExecution> execution;
  caf::strong_actor_ptr requester;  // An OperatorActor.
};

// The answer: the outputs can be sent on.
struct Launched {
  std::shared_ptr<StageExecution> execution;
};

// From the poller: work that was already sent on has failed on the device.
struct Fault {
  std::string reason;
};

// From the compute pool to the coordinator.
struct Opened {
  std::shared_ptr<const Job> job;
};

// From the consumer: it took a step, so there is room for another.
struct Taken {
  std::int64_t seek_count = 0;  // Of that step.
};

// From the consumer: drop all steps, and start there.
struct Seek {
  RunStart start;
};

// From the consumer: it asks for the steps of this epoch.
struct Want {
  std::int64_t epoch = 0;
};

}  // namespace headrace::message

namespace headrace {

using Receiver = caf::typed_actor<caf::reacts_to<message::Data>>;
using OperatorActor =
    Receiver::extend<caf::reacts_to<message::Start>, caf::reacts_to<message::Computed>,
                     caf::reacts_to<message::Launched>, caf::reacts_to<message::Fault>>;
using GpuActor = caf::typed_actor<caf::reacts_to<message::Launch>>;
using CoordinatorActor =
    Receiver::extend<caf::reacts_to<message::Opened>, caf::reacts_to<message::Taken>,
                     caf::reacts_to<message::Seek>, caf::reacts_to<message::Want>,
                     caf::reacts_to<message::Serve>>;

}  // namespace headrace

// These hold pointers, and never leave the process.
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(headrace::message::Data)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(headrace::message::Start)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(headrace::message::Serve)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(headrace::message::Computed)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(headrace::message::Launch)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(headrace::message::Launched)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(headrace::message::Fault)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(headrace::message::Opened)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(headrace::message::Taken)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(headrace::message::Seek)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(headrace::message::Want)

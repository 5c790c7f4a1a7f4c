#pragma once

#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/typed_actor.hpp>

#include <cstddef>
#include <memory>

#include "actors/job.h"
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
};

// From the compute pool to the actor that submitted the work.
struct Computed {
  std::shared_ptr<StageWork> work;
};

// From the compute pool to the coordinator.
struct Opened {
  std::shared_ptr<const Job> job;
};

// From the consumer: it took a step, so there is room for another.
struct Taken {};

}  // namespace headrace::message

namespace headrace {

using Receiver = caf::typed_actor<caf::reacts_to<message::Data>>;
using OperatorActor =
    Receiver::extend<caf::reacts_to<message::Start>, caf::reacts_to<message::Computed>>;
using CoordinatorActor =
    Receiver::extend<caf::reacts_to<message::Opened>, caf::reacts_to<message::Taken>>;

}  // namespace headrace

// These hold pointers, and never leave the process.
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(headrace::message::Data)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(headrace::message::Start)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(headrace::message::Computed)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(headrace::message::Opened)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(headrace::message::Taken)

#pragma once

#include <memory>

#include "actors/local/messages.h"

namespace headrace {

// An actor that owns one stream and queues launches on it, each after the events of its inputs.
// It answers as soon as the work is queued; only a download is answered when it is done. It has a
// thread of its own, since a CUDA call can block.
GpuActor spawn_gpu_actor(caf::actor_system& system, std::shared_ptr<const Job> job);

}  // namespace headrace

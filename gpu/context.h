#pragma once

#include <memory>

#include "core/buffer_pool.h"
#include "core/system/compute_pool.h"
#include "gpu/accelerator.h"
#include "gpu/jpeg/jpeg_router.h"
#include "gpu/launch/poller.h"

namespace headrace::gpu {

// What one job has on one GPU. The poller is declared after the pools, so it is destroyed first,
// and waits for all queued work while the pools still exist.
struct Context {
  explicit Context(std::shared_ptr<Accelerator> opened)
      : accelerator(std::move(opened)),
        device(accelerator->device_memory()),
        pinned(accelerator->pinned_memory()),
        jpeg(*accelerator, device, pinned) {}

  // After this returns, no thread of the context sends a message to an actor.
  void stop() {
    engine_callers.stop();
    poller.mute();
  }

  std::shared_ptr<Accelerator> accelerator;
  BufferPool device;
  BufferPool pinned;
  JpegRouter jpeg;
  Poller poller;
  // The threads that call the hardware JPEG engine. Those calls block, so they stay off the compute
  // pool. There are two, so that one batch is prepared while another decodes.
  ComputePool engine_callers{2};
};

}  // namespace headrace::gpu

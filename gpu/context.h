#pragma once

#include <memory>

#include "core/buffer_pool.h"
#include "core/system/compute_pool.h"
#include "gpu/accelerator.h"
#include "gpu/jpeg/jpeg_router.h"
#include "gpu/launch/poller.h"

namespace headrace::gpu {

// What one job has on one GPU. The poller comes after the pools, so that it drains before they go.
struct Context {
  explicit Context(std::shared_ptr<Accelerator> opened)
      : accelerator(std::move(opened)),
        device(accelerator->device_memory()),
        pinned(accelerator->pinned_memory()),
        jpeg(*accelerator, device, pinned) {}

  // After this, nothing here sends a message.
  void stop() {
    engine_callers.stop();
    poller.mute();
  }

  std::shared_ptr<Accelerator> accelerator;
  BufferPool device;
  BufferPool pinned;
  JpegRouter jpeg;
  Poller poller;
  // Calls to the hardware JPEG engine wait, so they stay off the compute pool. With two, one batch
  // is prepared while the other decodes.
  ComputePool engine_callers{2};
};

}  // namespace headrace::gpu

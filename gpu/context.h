#pragma once

#include <memory>
#include <mutex>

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
        jpeg(*accelerator, device, pinned, poller) {}

  // After this returns, no thread of the context sends a message to an actor.
  void stop() {
    blocking_threads.stop();
    poller.mute();
  }

  // For copies to the host, which would wait behind the trainer's work on a stream of the trainer.
  Stream& download_stream() {
    std::call_once(makes_download_stream_, [this] { downloads_ = accelerator->create_stream(); });
    return *downloads_;
  }

  std::shared_ptr<Accelerator> accelerator;
  BufferPool device;
  BufferPool pinned;
  JpegRouter jpeg;
  Poller poller;
  // For a launch's blocking work, such as calls to the hardware JPEG engine, which must stay off
  // the compute pool. There are two, so that one batch is prepared while another decodes.
  ComputePool blocking_threads{2};

 private:
  std::once_flag makes_download_stream_;
  std::unique_ptr<Stream> downloads_;
};

}  // namespace headrace::gpu

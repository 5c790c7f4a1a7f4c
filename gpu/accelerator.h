#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "core/batch.h"
#include "core/buffer_pool.h"
#include "gpu/kernels/kernel_tasks.h"
#include "kernels/image/image_view.h"

// All that Headrace asks of a GPU. Only gpu/cuda knows CUDA. Everything here throws Error.
namespace headrace::gpu {

// A queue of work that runs in order, apart from the host. Only `synchronize` waits.
class Stream {
 public:
  virtual ~Stream() = default;

  // Between device and pinned memory, in any direction.
  virtual void copy(std::byte* to, const std::byte* from, std::int64_t bytes) = 0;
  virtual void launch(const Launch& launch) = 0;
  // An event that is done once all work queued so far is.
  virtual SharedEvent record() = 0;
  // Holds back later work until `event` is done.
  virtual void wait(const SharedEvent& event) = 0;
  virtual void synchronize() = 0;
  // What `adopt_stream` takes.
  virtual void* handle() = 0;
};

enum class JpegRoute : std::uint8_t { hardware, hybrid, cpu };

struct JpegRequest {
  std::span<const std::uint8_t> file{};
  Region region{};
  bool is_whole = false;        // The region is all of the image.
  std::byte* pixels = nullptr;  // Packed RGB, on the device.
};

// The state of the GPU's JPEG decoders, for one thread at a time.
class JpegLane {
 public:
  virtual ~JpegLane() = default;

  // These depend on the card and the request alone. `route` is hardware or hybrid.
  virtual bool supports(JpegRoute route, const JpegRequest& request) = 0;
  // Waits until it is done. Returns false if it refuses a file, and then all pixels are void.
  virtual bool decode(JpegRoute route, std::span<const JpegRequest> requests) = 0;
};

// One device. Any thread may use it.
class Accelerator {
 public:
  virtual ~Accelerator() = default;

  virtual std::string name() const = 0;
  virtual std::shared_ptr<Memory> device_memory() = 0;
  virtual std::shared_ptr<Memory> pinned_memory() = 0;
  virtual std::unique_ptr<Stream> create_stream() = 0;
  // Wraps a cudaStream_t that stays the caller's.
  virtual std::unique_ptr<Stream> adopt_stream(void* handle) = 0;
  virtual std::unique_ptr<JpegLane> create_jpeg_lane() = 0;
};

// Throws Error with a one-line reason if the build, the driver or the machine has no such GPU.
std::shared_ptr<Accelerator> open_cuda(int index);

// Marks its lifetime on this thread for profilers, through NVTX.
class TraceRange {
 public:
  explicit TraceRange(const std::string& name);
  TraceRange(const TraceRange&) = delete;
  TraceRange& operator=(const TraceRange&) = delete;
  ~TraceRange();  // NOLINT(performance-trivially-destructible): not in a CUDA build.
};

}  // namespace headrace::gpu

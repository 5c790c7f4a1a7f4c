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

// All that Headrace asks of a GPU. Only gpu/cuda calls CUDA, so tests can put a simulated device
// behind these interfaces. Every failure is thrown as an Error.
namespace headrace::gpu {

// A queue of work that the device runs in order while the host goes on. Only `synchronize` makes
// the host wait.
class Stream {
 public:
  virtual ~Stream() = default;

  // Copies between device and pinned memory, in any direction.
  virtual void copy(std::byte* to, const std::byte* from, std::int64_t bytes) = 0;
  virtual void launch(const Launch& launch) = 0;
  // Returns an event that is done once all work queued so far is done.
  virtual SharedEvent record() = 0;
  // Holds back later work until `event` is done.
  virtual void wait(const SharedEvent& event) = 0;
  virtual void synchronize() = 0;
  // The native handle, in the form that `Accelerator::adopt_stream` takes.
  virtual void* handle() = 0;
};

// The first two are nvJPEG's decoders.
enum class JpegRoute : std::uint8_t { hardware, hybrid, cpu, kernels };

struct JpegRequest {
  std::span<const std::uint8_t> file{};
  Region region{};
  bool is_whole = false;        // The region is all of the image.
  std::byte* pixels = nullptr;  // Packed RGB, on the device.
};

enum class JpegSupport : std::uint8_t { none, whole_image, region };

// The state of nvJPEG's decoders, for one thread at a time.
class JpegLane {
 public:
  virtual ~JpegLane() = default;

  // Whether that decoder takes the file, and if so, whether it can decode just `region`. The answer
  // must depend only on the card and the arguments, so that it is the same in every run.
  virtual JpegSupport support(JpegRoute route, std::span<const std::uint8_t> file,
                              Region region) = 0;
  // Decodes the requests on the hardware engine, and waits for the result. Returns false if the
  // engine refuses any file, and then the pixels of all the requests are invalid.
  virtual bool decode_on_engine(std::span<const JpegRequest> requests) = 0;
  // Does the host's part of a hybrid decode, and queues the rest. Returns the event of its end, or
  // null if the decoder refuses the file.
  virtual SharedEvent decode_hybrid(const JpegRequest& request) = 0;
  // How many cores the hardware engine has, which is 0 if the card has none.
  virtual int engine_cores() const = 0;
};

// One device. Any thread may use it.
class Accelerator {
 public:
  virtual ~Accelerator() = default;

  virtual std::string name() const = 0;
  virtual std::shared_ptr<Memory> device_memory() = 0;
  virtual std::shared_ptr<Memory> pinned_memory() = 0;
  virtual std::unique_ptr<Stream> create_stream() = 0;
  // Wraps a cudaStream_t, which the caller still owns.
  virtual std::unique_ptr<Stream> adopt_stream(void* handle) = 0;
  virtual std::unique_ptr<JpegLane> create_jpeg_lane() = 0;
};

// Throws Error with a one-line reason if the build, the driver or the machine has no such GPU.
std::shared_ptr<Accelerator> open_cuda(int index);

// Shows its lifetime to profilers, as a named NVTX range on this thread.
class TraceRange {
 public:
  explicit TraceRange(const std::string& name);
  TraceRange(const TraceRange&) = delete;
  TraceRange& operator=(const TraceRange&) = delete;
  ~TraceRange();  // NOLINT(performance-trivially-destructible): not in a CUDA build.
};

}  // namespace headrace::gpu

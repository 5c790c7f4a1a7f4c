#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "formats/image/image_decoder.h"
#include "gpu/accelerator.h"
#include "gpu/launch/poller.h"
#include "gpu/route_counts.h"
#include "operators/gpu_recorder.h"

namespace headrace::gpu {

class KernelJob;

// One image on its way into device memory.
struct DecodeJob {
  std::unique_ptr<ImageDecoder> on_cpu{};
  GpuDecoder choice = GpuDecoder::exact;
  JpegRoute route = JpegRoute::cpu;
  bool is_done = false;
  Region decoded{};  // The region that is decoded, in the coordinates of the whole image.
  Tensor pixels{};   // On the device.

  // Each route uses its own of the rest.
  std::shared_ptr<KernelJob> kernels{};
  JpegRequest request{};
  Buffer cutout{};      // Owns the request's file if that is a cutout, and is null otherwise.
  SharedEvent ready{};  // The end of a hybrid decode.
  Tensor staged{};      // The CPU's pixels, in pinned memory. The launch uploads them.
};

// Sends each image to the first decoder that takes it. That is our own kernels and then the CPU,
// which give the same bytes. If the job asks for nvJPEG, it is the hardware engine, the hybrid
// decoder and then the CPU. Those round differently, so the choice depends on the card and the
// file, and never on load or on the rest of the batch. Thread-safe.
class JpegRouter {
 public:
  JpegRouter(Accelerator& accelerator, BufferPool& device, BufferPool& pinned, Poller& poller)
      : accelerator_(accelerator), device_(device), pinned_(pinned), poller_(poller) {}

  // Chooses the route and the region to decode, and allocates device memory for it. Returns the
  // view in which `wanted` will lie once the job is done.
  ImageView prepare(DecodeJob& job, Region wanted, BufferPool& scratch);
  // Decodes all of `jobs` on the hardware engine at once. If the engine refuses any of them, all
  // are left undone, and the caller must `finish` each.
  void try_together(std::span<DecodeJob* const> jobs);
  // Decodes one job on its route, or on the next ones if that refuses it. Throws SampleError if
  // even the CPU refuses it. It is not for the route of our kernels, which a KernelBatch launches.
  void finish(DecodeJob& job, BufferPool& scratch);
  void note_done(DecodeJob& job);

  RouteCounts counts() const { return {counts_[0], counts_[1], counts_[2], counts_[3]}; }

 private:
  // Lanes are slow to create, so each returns to an idle list when the pointer is dropped. Lanes
  // that have driven the engine hold much memory, so they have a list of their own, which keeps
  // them few.
  std::shared_ptr<JpegLane> borrow_lane(bool for_hardware);
  bool try_nvjpeg(DecodeJob& job);

  Accelerator& accelerator_;
  BufferPool& device_;
  BufferPool& pinned_;
  Poller& poller_;
  std::mutex mutex_;
  std::array<std::vector<std::unique_ptr<JpegLane>>, 2> idle_lanes_;
  std::array<std::atomic<std::int64_t>, 4> counts_{};
};

}  // namespace headrace::gpu

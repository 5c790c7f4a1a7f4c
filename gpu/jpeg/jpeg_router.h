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
#include "gpu/route_counts.h"

namespace headrace::gpu {

// One image on its way into device memory.
struct DecodeJob {
  std::unique_ptr<ImageDecoder> on_cpu{};
  JpegRequest request{};
  Buffer cutout{};   // Owns the request's file if that is a cutout, and is null otherwise.
  Region decoded{};  // The region that is decoded, in the coordinates of the whole image.
  JpegRoute route = JpegRoute::cpu;
  bool is_done = false;
  Tensor pixels{};  // On the device.
  // The pixels in pinned memory, if the CPU decoded them. The launch uploads them.
  Tensor staged{};
};

// Sends each image to the first decoder that takes it: the hardware engine, the hybrid decoder,
// the CPU. Decoders round differently, so the choice depends on the card and the file, and never
// on load or on the rest of the batch. Thread-safe.
class JpegRouter {
 public:
  JpegRouter(Accelerator& accelerator, BufferPool& device, BufferPool& pinned)
      : accelerator_(accelerator), device_(device), pinned_(pinned) {}

  // Chooses the route and the region to decode, and allocates device memory for it. Returns the
  // view in which `wanted` will lie once the job is done.
  ImageView prepare(DecodeJob& job, Region wanted, BufferPool& scratch);
  // Decodes all of `jobs` on the hardware engine at once. If the engine refuses any of them, all
  // are left undone, and the caller must `finish` each.
  void try_together(std::span<DecodeJob* const> jobs);
  // Decodes one job on its route, or on the next ones if that refuses it. Throws SampleError if
  // even the CPU refuses it.
  void finish(DecodeJob& job, BufferPool& scratch);

  RouteCounts counts() const { return {counts_[0], counts_[1], counts_[2]}; }

 private:
  // Lanes are slow to create, so each returns to an idle list when the pointer is dropped. Lanes
  // that have driven the engine hold much memory, so they have a list of their own, which keeps
  // them few.
  std::shared_ptr<JpegLane> borrow_lane(bool for_hardware);
  void note_done(DecodeJob& job);

  Accelerator& accelerator_;
  BufferPool& device_;
  BufferPool& pinned_;
  std::mutex mutex_;
  std::array<std::vector<std::unique_ptr<JpegLane>>, 2> idle_lanes_;
  std::array<std::atomic<std::int64_t>, 3> counts_{};
};

}  // namespace headrace::gpu

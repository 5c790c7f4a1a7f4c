#include "gpu/jpeg/jpeg_router.h"

#include <algorithm>

#include "gpu/jpeg/kernel_job.h"
#include "kernels/image/write_pixels.h"

namespace headrace::gpu {
namespace {

// The region to decode for `wanted`. Chroma upsampling may treat the region's edge as the image's,
// which would change the pixels near it. So the edge is moved away from the wanted pixels, and onto
// the grid of 16 pixels, which is the size of the largest usual MCU.
Region with_margin(Region wanted, Extent image) {
  constexpr std::int64_t kMargin = 4;
  constexpr std::int64_t kGrid = 16;
  const auto low = [](std::int64_t place) {
    return std::max<std::int64_t>(place - kMargin, 0) / kGrid * kGrid;
  };
  const auto high = [](std::int64_t place, std::int64_t end) {
    return std::min((place + kMargin + kGrid - 1) / kGrid * kGrid, end);
  };
  const std::int64_t x = low(wanted.x);
  const std::int64_t y = low(wanted.y);
  return {x, y, high(wanted.x + wanted.width, image.width) - x,
          high(wanted.y + wanted.height, image.height) - y};
}

void choose_route(DecodeJob& job, const JpegCutout& cutout, Region wanted, JpegLane& lane) {
  const auto [x, y, width, height] = cutout.covers;
  const Extent image{width, height};
  const Region part = with_margin(wanted.moved(-x, -y), image);
  for (const JpegRoute route : {JpegRoute::hardware, JpegRoute::hybrid}) {
    const JpegSupport support = lane.support(route, cutout.file, part);
    if (support == JpegSupport::none) continue;
    const bool is_whole =
        support == JpegSupport::whole_image || (part.width == width && part.height == height);
    job.request = {cutout.file, is_whole ? Region{0, 0, width, height} : part, is_whole};
    job.route = route;
    job.cutout = cutout.owner;
    job.decoded = job.request.region.moved(x, y);
    return;
  }
}

}  // namespace

std::shared_ptr<JpegLane> JpegRouter::borrow_lane(bool for_hardware) {
  auto& idle = idle_lanes_[for_hardware ? 1 : 0];
  std::unique_ptr<JpegLane> lane;
  if (const std::scoped_lock lock(mutex_); !idle.empty()) {
    lane = std::move(idle.back());
    idle.pop_back();
  }
  if (!lane) lane = accelerator_.create_jpeg_lane();
  return {lane.release(), [this, &idle](JpegLane* returned) {
            const std::scoped_lock lock(mutex_);
            idle.emplace_back(returned);
          }};
}

ImageView JpegRouter::prepare(DecodeJob& job, Region wanted, BufferPool& scratch) {
  job.decoded = wanted;
  if (job.choice == GpuDecoder::nvjpeg) {
    if (const std::optional<JpegCutout> cutout = job.on_cpu->as_plain_jpeg(wanted, scratch))
      choose_route(job, *cutout, wanted, *borrow_lane(false));
  } else if (const std::optional<BaselineRegion> source = job.on_cpu->as_baseline(wanted)) {
    job.kernels = KernelJob::make(*source, scratch, device_);
    if (job.kernels) job.route = JpegRoute::kernels;
  }
  const Region region = job.decoded;
  job.pixels = device_.take(job.on_cpu->dtype(),
                            {region.height, region.width, job.on_cpu->extent().channels});
  job.request.pixels = job.pixels.buffer().get();
  return ImageView::of(job.pixels)
      .cropped({wanted.x - region.x, wanted.y - region.y, wanted.width, wanted.height});
}

void JpegRouter::note_done(DecodeJob& job) {
  job.is_done = true;
  ++counts_[static_cast<std::size_t>(job.route)];
}

void JpegRouter::try_together(std::span<DecodeJob* const> jobs) {
  std::vector<JpegRequest> requests;
  for (const DecodeJob* job : jobs) requests.push_back(job->request);
  if (!borrow_lane(true)->decode_on_engine(requests)) return;
  for (DecodeJob* job : jobs) note_done(*job);
}

bool JpegRouter::try_nvjpeg(DecodeJob& job) {
  if (job.route == JpegRoute::hardware)
    return borrow_lane(true)->decode_on_engine({&job.request, 1});
  job.ready = borrow_lane(false)->decode_hybrid(job.request);
  // The pixels must not return to their pool before the decode ends, even if the job is dropped.
  if (job.ready) poller_.watch({{job.ready}, {job.pixels.buffer()}});
  return job.ready != nullptr;
}

void JpegRouter::finish(DecodeJob& job, BufferPool& scratch) {
  while (job.route != JpegRoute::cpu) {
    if (try_nvjpeg(job)) return note_done(job);
    job.route = job.route == JpegRoute::hardware ? JpegRoute::hybrid : JpegRoute::cpu;
  }
  const ImageView decoded = job.on_cpu->read(job.decoded, scratch);
  job.staged = pinned_.take(job.pixels.dtype(), job.pixels.shape());
  copy_pixels(decoded, ImageView::of(job.staged));
  note_done(job);
}

}  // namespace headrace::gpu

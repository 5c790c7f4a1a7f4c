#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "formats/video/clip.h"
#include "kernels/image/recipe.h"

namespace headrace::video {

struct Frame;
class FrameDecoder;

// By their numbers.
using DecodedFrames = std::map<std::int64_t, std::shared_ptr<const Frame>>;

// Decodes packed clips, and keeps some decoders for the next ones. Thread-safe.
class ClipDecoder {
 public:
  ClipDecoder();
  ClipDecoder(const ClipDecoder&) = delete;
  ClipDecoder& operator=(const ClipDecoder&) = delete;
  ~ClipDecoder();

  // Throws SampleError, which names a frame, if any packet of the clip is damaged.
  DecodedFrames decode(const PackedClip& clip, BufferPool& pool);

 private:
  std::unique_ptr<FrameDecoder> take(const Codec& codec, BufferPool& pool);
  void keep(std::unique_ptr<FrameDecoder> decoder);

  std::mutex mutex_;
  std::list<std::unique_ptr<FrameDecoder>> idle_;  // The latest first.
  std::int64_t idle_bytes_ = 0;
};

// The frames of a clip as upright RGB images of uint8 or uint16, which are converted only where
// they are read. `decoded` must have them. All are scaled to the size of the first.
std::vector<std::unique_ptr<ImageSource>> images_of(const PackedClip& clip,
                                                    const DecodedFrames& decoded, DType dtype);

// The first plane of a frame as it is stored, for one that holds depths. It is uint8 or uint16.
ImageView first_plane_of(const std::shared_ptr<const Frame>& frame);

}  // namespace headrace::video

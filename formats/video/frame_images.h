#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "formats/video/clip_decoder.h"
#include "kernels/image/recipe.h"

// Decoded frames as the sources of an image chain.
namespace headrace::video {

using FetchFrame = std::function<SharedFrame(std::int64_t number)>;

// The frames of a clip as upright RGB images of uint8 or uint16, all scaled to the size of the
// first. Each is fetched when it is first used, and converted only where it is read.
std::vector<std::unique_ptr<ImageSource>> images_of(const PackedClip& clip, DType dtype,
                                                    const FetchFrame& fetch);
// The same, decoded as they are needed. What ClipDecoder asks to outlive it must outlive them.
std::vector<std::unique_ptr<ImageSource>> decode_images(const PackedClip& clip, DType dtype,
                                                        IdleDecoders& idle, BufferPool& pool);

// The first plane of a frame as it is stored, for one that holds depths. It is uint8 or uint16.
ImageView first_plane_of(const SharedFrame& frame);

}  // namespace headrace::video

#pragma once

#include <cstdint>
#include <span>

#include "kernels/image/recipe.h"
#include "kernels/jpeg/frame.h"
#include "kernels/jpeg/lanes.h"

namespace headrace::jpeg {

// Decodes a window on the CPU, and hands its RGB pixels to `sink` in bands, from the top. `runs`
// are all of the window's MCUs, in order, and none spans two rows of them. Returns false, maybe
// after some bands, if a run is damaged or a block is out of range.
bool decode_bands(const Frame& frame, const LaneDecoder& lanes, const Window& window,
                  const std::uint8_t* bytes, std::span<const Run> runs, BufferPool& pool,
                  const BandSink& sink);

}  // namespace headrace::jpeg

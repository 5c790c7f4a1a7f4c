#pragma once

#include "core/buffer_pool.h"
#include "formats/jpeg/crop_index.h"
#include "kernels/jpeg/lanes.h"

namespace headrace::jpeg {

// Builds the index on the CPU, by reading the whole scan. It is empty if the scan has any damage
// that a decoder would have to repair.
CropIndex find_marks(const Layout& layout, const LaneDecoder& lanes, BufferPool& pool);

}  // namespace headrace::jpeg

#pragma once

#include "kernels/image/image_view.h"
#include "kernels/image/taps.h"

namespace headrace {

// Filters along rows and then along columns. `source` is just the region that the taps read.
// For uint8 the arithmetic is Pillow's, so the result equals Pillow's bit for bit.
ImageView resample(const ImageView& source, const Taps& columns, const Taps& rows,
                   BufferPool& pool);

}  // namespace headrace

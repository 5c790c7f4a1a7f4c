#pragma once

#include <optional>

#include "kernels/image/image_view.h"
#include "kernels/image/taps.h"

namespace headrace {

// Filters along rows and then along columns. `source` is just the region that the taps read.
// For uint8 the arithmetic is Pillow's, so the result equals Pillow's bit for bit.
ImageView resample(const ImageView& source, const Taps& columns, const Taps& rows,
                   BufferPool& pool);

// The same for the bands of an image, without ever holding all the pixels that the taps read.
// Returns nothing if the source gives no bands.
std::optional<ImageView> resample_bands(ImageSource& source, const Taps& columns, const Taps& rows,
                                        BufferPool& pool);

}  // namespace headrace

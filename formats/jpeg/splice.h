#pragma once

#include <optional>

#include "formats/image/image_decoder.h"
#include "formats/jpeg/crop_index.h"

// A cutout is a small JPEG that holds one region of a large one. It is for decoders that know
// nothing of marks, and for sending a window over the network.
namespace headrace::jpeg {

// The smallest region that holds `wanted` and whose edges lie on marks or on the image's border.
Region cuttable_region(const Layout& layout, Region wanted);

// Makes the cutout of a region that `cuttable_region` gave. It has exactly the coefficients of the
// original. Returns nothing if the index does not fit the layout.
std::optional<JpegCutout> splice(const Layout& layout, const McuCodes& codes,
                                 const CropIndex& index, Region region, BufferPool& pool);

}  // namespace headrace::jpeg

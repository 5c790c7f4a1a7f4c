#pragma once

#include <string_view>

namespace headrace {

// From 1 for upright to 8, as EXIF counts. The XMP packet is asked only if the EXIF block has no
// such tag, as in Pillow. Either may be empty, and what cannot be read counts as upright.
int orientation_in(std::string_view exif, std::string_view xmp);

}  // namespace headrace

#pragma once

#include <string_view>

namespace headrace {

// Returns the EXIF orientation, from 1 for upright to 8. As in Pillow, the XMP packet is read only
// if the EXIF block has no such tag. Either may be empty, and what cannot be read counts as
// upright.
int orientation_in(std::string_view exif, std::string_view xmp);

}  // namespace headrace

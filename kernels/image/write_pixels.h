#pragma once

#include "kernels/image/image_view.h"
#include "kernels/image/recipe.h"

// The last pass of a render. In each function, `from` and `to` must have the same extent, and may
// have any strides.
namespace headrace {

// The two views must also have the same dtype.
void copy_pixels(const ImageView& from, const ImageView& to);

void normalize_pixels(const ImageView& from, const ImageView& to,
                      const Normalization& normalization);

}  // namespace headrace

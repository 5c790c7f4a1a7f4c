#pragma once

#include "kernels/image/image_view.h"
#include "kernels/image/recipe.h"

// Both views have the same extent, and any strides.
namespace headrace {

// Both have the same dtype too.
void copy_pixels(const ImageView& from, const ImageView& to);

void normalize_pixels(const ImageView& from, const ImageView& to,
                      const Normalization& normalization);

}  // namespace headrace

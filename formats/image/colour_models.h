#pragma once

#include "kernels/image/image_view.h"

// Conversions to RGB in place, with Pillow's rounding. Each leaves red, green and blue in the
// view's first three channels.
namespace headrace {

// Takes four channels of uint8. Adobe's JPEGs are inverted: they store 255 for no ink.
void cmyk_to_rgb(const ImageView& view, bool is_inverted);

// Takes three channels of uint8, at JPEG's full range.
void ycbcr_to_rgb(const ImageView& view);

// Takes three bytes under the white point D50: the lightness, and then a and b as signed numbers.
// It computes sRGB by the formulas, whereas Pillow interpolates in a profile's table.
void lab_to_rgb(const ImageView& view);

// Undoes premultiplied alpha, which is the last channel. It takes uint8 or uint16.
void divide_by_alpha(const ImageView& view);

// Views the high byte of each uint16 as a uint8. No data is moved.
ImageView high_bytes(ImageView view);

}  // namespace headrace

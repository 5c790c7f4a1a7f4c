#pragma once

#include "kernels/image/image_view.h"

// Conversions to RGB in place, with Pillow's rounding. Each leaves it in the first three channels.
namespace headrace {

// Of four channels of uint8. Adobe's JPEGs are inverted: they store 255 for no ink.
void cmyk_to_rgb(const ImageView& view, bool is_inverted);

// Of three channels of uint8, at JPEG's full range.
void ycbcr_to_rgb(const ImageView& view);

// Of three bytes: lightness, and a and b with a sign, under D50. It gives sRGB by the formulas,
// where Pillow interpolates in a profile's table.
void lab_to_rgb(const ImageView& view);

// Of uint8 or uint16, where the last channel is an alpha that the others were multiplied by.
void divide_by_alpha(const ImageView& view);

// Turns uint16 into uint8 without moving it.
ImageView high_bytes(ImageView view);

}  // namespace headrace

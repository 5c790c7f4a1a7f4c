#pragma once

#include "graph/bound_node.h"

// Pillow's ImageOps and ImageEnhance, for uint8 images with layout HWC or HW. `to` must have the
// shape of `from`, and must not overlap it. A factor of 1 changes nothing.
namespace headrace::enhance {

void posterize(const Tensor& from, Tensor& to, int bits);
void solarize(const Tensor& from, Tensor& to, double threshold);
void equalize(const Tensor& from, Tensor& to);
void autocontrast(const Tensor& from, Tensor& to);
void brightness(const Tensor& from, Tensor& to, double factor);
void sharpness(const Tensor& from, Tensor& to, double factor);
// These two need 1 or 3 channels.
void color(const Tensor& from, Tensor& to, double factor);
void contrast(const Tensor& from, Tensor& to, double factor);

// Returns the spec of the vertex's first input. Throws GraphError unless that is such an image.
TensorSpec infer(const BoundNode& node);

}  // namespace headrace::enhance

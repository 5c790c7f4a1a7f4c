#pragma once

#include <span>

#include "operators/image/warp.h"

// The small changes that augmentation policies are made of. They give the pixels of Pillow, for
// uint8 images with layout HWC or HW.
namespace headrace {

// The comments say what an edit's amount is.
enum class Change : std::uint8_t {
  identity,
  shear_x,  // The entry of the matrix that leads from the output to the input.
  shear_y,
  translate_x,  // Likewise, so a positive amount moves the picture to the left.
  translate_y,
  rotate,      // Degrees, counterclockwise.
  brightness,  // This and the next three take a factor, of which 1 changes nothing.
  color,
  contrast,
  sharpness,
  posterize,  // The bits to keep.
  solarize,   // The least value to invert.
  autocontrast,
  equalize,  // 0 for the curve of Pillow, or 1 for that of OpenCV.
  invert,
  solarize_add,  // What is added to the values below 128.
  hue,           // The share of a whole turn.
  blur,          // The radius of Pillow's GaussianBlur.
};

struct Edit {
  Change change = Change::identity;
  double amount = 0;
  FilterKind filter = FilterKind::nearest;  // For those that move pixels.
};

struct EditStyle {
  std::vector<double> fill{0};
  bool as_tensor = false;  // Follows torchvision's code for tensors, and not Pillow's.
};

// Applies the edits in turn. Under a policy, a mask only moves, since it has no colours to change.
// `to` must have the shape of `from`, and must not overlap it.
void apply_edits(SampleContext& sample, const Tensor& from, const Tensor& to,
                 std::vector<Edit> edits, const EditStyle& style = {});

// A chain of edits, and its weight in a mixture.
struct EditChain {
  double weight = 0;
  std::vector<Edit> edits{};
};

// Fills the output with the first input, moved by `share` towards the weighted sum of the chains'
// results.
void mix_chains(SampleContext& sample, const std::vector<EditChain>& chains, double share,
                const EditStyle& style);

// Completes the schema of an operator that edits its input. If that `moves` pixels, it gets the
// argument `fill_value`, and must have `interp_type`.
Schema edit_schema(Schema schema, bool moves = false);

}  // namespace headrace

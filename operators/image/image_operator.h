#pragma once

#include <memory>

#include "kernels/image/recipe.h"
#include "operators/operator.h"

namespace headrace {

// An operator that is a step of an ImageRecipe. A fused chain calls `open` on its first operator,
// `extend` on each, and `finish` on its last; an operator on its own does all three.
class ImageOperator : public Operator {
 public:
  explicit ImageOperator(const BoundNode& node) : node_(node) {}

  void run(SampleContext& sample) const final;
  const ImageOperator* as_image_operator() const final { return this; }

  // By default, the image that is the first input.
  virtual std::unique_ptr<ImageSource> open(SampleContext& sample) const;
  // Must not read the first input, which a fused chain never makes.
  virtual void extend(ImageRecipe& recipe, SampleContext& sample) const = 0;
  void finish(const ImageRecipe& recipe, ImageSource& source, SampleContext& sample) const;

 private:
  const BoundNode& node_;
};

// For inference. An extent may be kVaries.
struct ImageSpec {
  DType dtype = DType::uint8;
  Extent extent{};
  std::string layout{};  // HWC, CHW or HW.

  // Of the node's first input. Throws GraphError unless that is an image. The schema must
  // set `takes_image`.
  static ImageSpec of_input(const BoundNode& node);
  TensorSpec tensor_spec() const;
};

// The spec of the node's first input. Throws GraphError unless its layout is HWC or HW.
TensorSpec interleaved_image(const BoundNode& node);
// The argument `interp_type`, but "nearest" for a mask unless it was given for that mask alone.
std::string filter_name(const BoundNode& node);
// `output` with its meaning: a mask stays one unless its classes are blended.
TensorSpec resampled(const BoundNode& node, TensorSpec output);

// Of one such image. Throws SampleError if it is empty or too large.
Extent extent_of(const Shape& shape);

}  // namespace headrace

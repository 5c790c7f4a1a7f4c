#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/image/recipe.h"
#include "operators/operator.h"

namespace headrace {

// An operator that only edits an ImageRecipe (see kernels/image/recipe.h), so that it can be fused
// with its neighbours. A fused chain calls `open` on its first operator, `extend` on each, and
// `finish` on its last. An operator on its own does all three. For a clip, the last two are done
// for each frame.
class ImageOperator : public Operator {
 public:
  explicit ImageOperator(const BoundNode& node) : node_(node) {}

  void run(SampleContext& sample) const final;
  const ImageOperator* as_image_operator() const final { return this; }

  // Returns the source of the pixels. By default, that is the image in the first input.
  virtual std::unique_ptr<ImageSource> open(SampleContext& sample) const;
  // The same for each frame of a clip, or for the one image. By default it calls `open`.
  virtual std::vector<std::unique_ptr<ImageSource>> open_frames(SampleContext& sample) const;
  // Which samples of a step should be computed together. It runs on an actor's thread, and must not
  // throw. By default there are none.
  virtual std::vector<Bundle> find_bundles(const Batch& /*input*/) const { return {}; }
  // Adds this operator's work to `recipe`. It must not read the first input, since a fused chain
  // never makes the images between its operators.
  virtual void extend(ImageRecipe& recipe, SampleContext& sample) const = 0;
  void finish(const ImageRecipe& recipe, ImageSource& source, SampleContext& sample) const;

  // The last operator of a chain may draw on the finished image, by sweeps.
  virtual void touch_up(const Tensor& /*image*/, SampleContext& /*sample*/) const {}

 private:
  const BoundNode& node_;
};

// Runs a chain of them on one sample, of which each has its own view in `samples`. It keeps
// `active` at the one that a failure is to be put down to.
void run_chain(std::span<const ImageOperator* const> chain, std::span<SampleContext> samples,
               std::size_t& active);

// An image's spec, for inference. An extent may be kVaries.
struct ImageSpec {
  DType dtype = DType::uint8;
  Extent extent{};
  std::string layout{};  // HWC, CHW or HW.

  // Describes the vertex's first input. Throws GraphError unless that is an image. The schema must
  // set `takes_image`.
  static ImageSpec of_input(const BoundNode& node);
  TensorSpec tensor_spec() const;
};

// The spec of the vertex's first input. Throws GraphError unless its layout is HWC or HW.
TensorSpec interleaved_image(const BoundNode& node);
// The filter to use, which is normally the argument `interp_type`. A mask gets "nearest", which
// blends no classes, unless the argument was given in a call on that mask alone.
std::string filter_name(const BoundNode& node);
// In the order of FilterKind.
const std::vector<std::string>& filter_names();
FilterKind filter_named(const std::string& name);

// Returns `output` with its meaning set. A mask is still a mask only if the filter is "nearest".
TensorSpec resampled(const BoundNode& node, TensorSpec output);

// The extent of an image with layout HWC or HW. Throws SampleError if it is empty or too large.
Extent extent_of(const Shape& shape);

// For an operator whose first input is an image's shape, which starts with height and width.
void expect_image_shape(const BoundNode& node);
Extent extent_in(const Tensor& shape);

}  // namespace headrace

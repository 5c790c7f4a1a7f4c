#include <algorithm>

#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/sweeps/strided.h"
#include "operators/tensor/window.h"

namespace headrace {
namespace {

std::vector<int> sliced_axes(const BoundNode& node) {
  std::vector<int> axes = chosen_axes(node);
  if (!axes.empty()) return axes;
  const TensorSpec& input = node.inputs[0];
  if (input.shape.rank() == 1) return {0};
  expect_input(node, 0, input.shape.rank() > 1, "an axis");
  return input.layout == "CHW" ? std::vector{2, 1} : std::vector{1, 0};
}

class TensorSlice final : public Operator {
 public:
  explicit TensorSlice(const BoundNode& node) : window_(node, sliced_axes(node)) {}

  void run(SampleContext& sample) const override {
    Shape shape = sample.input(0).shape();
    std::vector<std::int64_t> corner(shape.rank());
    for (std::size_t index = 0; const int axis : window_.axes()) {
      const auto [begin, size] = window_.range(sample, index++, shape[axis]);
      corner[axis] = -begin;
      shape[axis] = size;
    }
    place_elements(sample, sample.input(0), sample.allocate_output(0, shape), corner,
                   sample.numbers("fill_values"), channel_axis(sample.node().inputs[0]));
  }

 private:
  Window window_;
};

// The form of `slice` for images. It only edits the recipe, so when it is fused with a decoder,
// that need not decode what lies outside the window.
class ImageSlice final : public ImageOperator {
 public:
  explicit ImageSlice(const BoundNode& node)
      : ImageOperator(node), window_(node, sliced_axes(node)) {}

  void extend(ImageRecipe& recipe, SampleContext& sample) const override {
    for (std::size_t index = 0; const int axis : window_.axes()) {
      AxisRecipe& side = axis == 0 ? recipe.y : recipe.x;
      const auto [begin, size] = window_.range(sample, index++, side.size);
      if (size == 0) throw SampleError("the window holds no pixel");
      side.crop(begin, size);
    }
  }

 private:
  Window window_;
};

bool crops_an_image(const BoundNode& node) {
  return node.inputs[0].layout == "HWC" && std::ranges::count(sliced_axes(node), 2) == 0 &&
         node.text("out_of_bounds_policy") != "pad";
}

TensorSpec infer_slice(const BoundNode& node) {
  const Window window(node, sliced_axes(node));
  TensorSpec output = node.inputs[0];
  output.shape = window.infer(output.shape);
  if (node.inputs.size() != (window.is_given_by_arguments() ? 1 : 3))
    throw GraphError(
        "needs the window once: as arguments, or as two more inputs, anchor and shape");
  return output;
}

}  // namespace

void add_slice_operator(Registry& registry) {
  std::vector<ArgumentSpec> arguments = Window::arguments();
  arguments.insert(
      arguments.end(),
      {arg::flag("normalized_anchor", "An anchor input of floats holds shares.", true),
       arg::flag("normalized_shape", "A shape input of floats holds shares.", true),
       arg::reals("fill_values", "The value in padding, for all channels or for each.", 0)});
  registry.add(
      with_output(
          infer_slice,
          {.name = "slice",
           .doc = "Cuts out a window. It is given by arguments, or by two more inputs, anchor and "
                  "shape, such as those of `random_bbox_crop`. Its edges are rounded to nearest.",
           .tolerance = "NumPy, exactly",
           .max_inputs = 3,
           .arguments = with_axes(
               "The axes that the numbers belong to; by default width, then height.", arguments),
           .supports_gpu = true,
           .cpu_inputs = {1, 2},
           .fusion = FusionRole::crop,
           .fuses = crops_an_image,
           .treatment = Treatment::moves,
           .takes_image = names_no_axes}),
      [](const BoundNode& node, const Resources&) -> std::unique_ptr<StepOperator> {
        if (crops_an_image(node)) return std::make_unique<ImageSlice>(node);
        return std::make_unique<TensorSlice>(node);
      });
}

}  // namespace headrace

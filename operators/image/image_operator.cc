#include "operators/image/image_operator.h"

#include <fmt/format.h>

#include "operators/schema_parts.h"

namespace headrace {
namespace {

Shape shape_of(Extent extent, std::string_view layout) {
  if (layout == "HW") return {extent.height, extent.width};
  if (layout == "CHW") return {extent.channels, extent.height, extent.width};
  return {extent.height, extent.width, extent.channels};
}

}  // namespace

void run_chain(std::span<const ImageOperator* const> chain, std::span<SampleContext> samples,
               std::size_t& active) {
  std::vector<std::unique_ptr<ImageSource>> frames = chain.front()->open_frames(samples.front());
  const bool has_frames = samples.back().gives_clip();
  for (std::int64_t frame = 0; frame < std::ssize(frames); ++frame) {
    ImageRecipe recipe(frames[frame]->extent());
    for (active = 0; active < chain.size(); ++active) {
      if (has_frames) samples[active].set_frame(frame, std::ssize(frames));
      chain[active]->extend(recipe, samples[active]);
    }
    active = 0;  // Only the source can find a sample bad from here on.
    chain.back()->finish(recipe, *frames[frame], samples.back());
    frames[frame].reset();
  }
}

void ImageOperator::run(SampleContext& sample) const {
  std::size_t active = 0;
  run_chain(std::array{this}, {&sample, 1}, active);
}

std::vector<std::unique_ptr<ImageSource>> ImageOperator::open_frames(SampleContext& sample) const {
  const bool has_frames = sample.gives_clip();
  std::vector<std::unique_ptr<ImageSource>> frames(has_frames ? sample.input_frames() : 1);
  for (std::int64_t frame = 0; frame < std::ssize(frames); ++frame) {
    if (has_frames) sample.set_frame(frame, std::ssize(frames));
    frames[frame] = open(sample);
  }
  return frames;
}

std::unique_ptr<ImageSource> ImageOperator::open(SampleContext& sample) const {
  const ImageView view = ImageView::of(sample.input(0), node_.inputs[0].layout == "CHW");
  check_image_size(view.extent.width, view.extent.height);
  if (view.extent.channels == 0) throw SampleError("the image has no channels");
  return std::make_unique<ViewSource>(view);
}

void ImageOperator::finish(const ImageRecipe& recipe, ImageSource& source,
                           SampleContext& sample) const {
  std::string_view layout = node_.outputs[0].layout;
  if (layout.starts_with('F')) layout.remove_prefix(1);  // A decoder of clips.
  const Extent extent{recipe.x.output_size(), recipe.y.output_size(), recipe.output_channels};
  const Tensor& output = sample.allocate_output(0, shape_of(extent, layout));
  const ImageView target = ImageView::of(output, layout == "CHW");
  if (GpuRecorder* recorder = sample.recorder()) {
    recorder->render(sample.index(), recipe, source, target);
  } else {
    render(recipe, source, target, sample.pool());
  }
  touch_up(output, sample);
}

ImageSpec ImageSpec::of_input(const BoundNode& node) {
  const auto& [dtype, shape, layout, device, meaning] = node.inputs[0];
  if (layout == "CHW") return {dtype, {shape[2], shape[1], shape[0]}, layout};
  if (layout == "HWC") return {dtype, {shape[1], shape[0], shape[2]}, "HWC"};
  if (shape.rank() == 2 && (layout.empty() || layout == "HW"))
    return {dtype, {shape[1], shape[0], 1}, "HW"};
  const char* advice =
      shape.rank() == 4 ? "; a clip needs the layout FHWC or FCHW, and a volume DHWC or CDHW" : "";
  if (dtype == DType::uint8 && shape.rank() == 1) advice = "; decode it with decoders.image first";
  throw GraphError(fmt::format("needs an image with layout HWC, CHW or HW, but its input is {}{}",
                               to_string(node.inputs[0]), advice));
}

Extent extent_of(const Shape& shape) {
  check_image_size(shape[1], shape[0]);
  if (shape.elements() == 0) throw SampleError("the image has no channels");
  return {shape[1], shape[0], shape.rank() == 2 ? 1 : shape[2]};
}

void expect_image_shape(const BoundNode& node) {
  const TensorSpec& shape = node.inputs[0];
  expect_input(node, 0, !is_float(shape.dtype) && shape.shape.rank() == 1,
               "an image's shape, as `shapes` gives it");
}

Extent extent_in(const Tensor& shape) {
  if (shape.shape()[0] != 2 && shape.shape()[0] != 3)
    throw SampleError(fmt::format("an image's shape has 2 or 3 numbers, not {}", shape.shape()[0]));
  const Extent extent{saturate_cast<std::int64_t>(shape.number(1)),
                      saturate_cast<std::int64_t>(shape.number(0))};
  check_image_size(extent.width, extent.height, INT64_MAX);
  return extent;
}

TensorSpec interleaved_image(const BoundNode& node) {
  const ImageSpec image = ImageSpec::of_input(node);
  expect_input(node, 0, image.layout != "CHW", "an image with layout HWC or HW");
  return image.tensor_spec();
}

std::string filter_name(const BoundNode& node) {
  // A filter that was given for several input sets is meant for their images.
  const bool is_asked_for = node.has("interp_type") && !node.has_mask_in_set;
  const bool is_mask = node.inputs[0].meaning == Meaning::mask;
  return is_mask && !is_asked_for ? "nearest" : node.text("interp_type");
}

const std::vector<std::string>& filter_names() {
  static const std::vector<std::string> names = {"nearest", "linear", "cubic", "lanczos"};
  return names;
}

FilterKind filter_named(const std::string& name) {
  return static_cast<FilterKind>(std::ranges::find(filter_names(), name) - filter_names().begin());
}

TensorSpec resampled(const BoundNode& node, TensorSpec output) {
  const bool is_mask = node.inputs[0].meaning == Meaning::mask && filter_name(node) == "nearest";
  output.meaning = is_mask ? Meaning::mask : Meaning::none;
  return output;
}

TensorSpec ImageSpec::tensor_spec() const { return {dtype, shape_of(extent, layout), layout}; }

}  // namespace headrace

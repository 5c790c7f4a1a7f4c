// Operators that fill part of their output with a constant.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/sweeps/strided.h"
#include "operators/tensor/paste.h"

namespace headrace {
namespace {

constexpr double kLongest = 1e12;

std::vector<int> padded_axes(const BoundNode& node) {
  const std::vector<int> axes = chosen_axes(node);
  return axes.empty() ? all_axes(node.inputs[0].shape.rank()) : axes;
}

void put_on_canvas(SampleContext& sample, const Shape& shape,
                   const std::vector<std::int64_t>& corner) {
  place_elements(sample, sample.input(0), sample.allocate_output(0, shape), corner,
                 sample.numbers("fill_value"), channel_axis(sample.node().inputs[0]));
}

// Serves both inference and each sample, so `numbers(name)` supplies an argument's values. An
// extent that is kVaries stays so.
template <typename Numbers>
Shape padded_shape(const BoundNode& node, Shape shape, const Numbers& numbers) {
  const std::vector<int> axes = padded_axes(node);
  const std::vector<double> least = one_each(numbers("shape"), std::ssize(axes), "shape", "axes");
  const std::vector<double> align = one_each(numbers("align"), std::ssize(axes), "align", "axes");
  for (std::size_t index = 0; index < axes.size(); ++index) {
    std::int64_t& extent = shape[axes[index]];
    if (extent == kVaries) continue;
    if (static_cast<double>(extent) > kLongest) throw SampleError("its input is too long to pad");
    const auto step = static_cast<std::int64_t>(align[index]);
    extent = (std::max(extent, static_cast<std::int64_t>(least[index])) + step - 1) / step * step;
  }
  return shape;
}

void pad_from(SampleContext& sample, const Shape& least) {
  const auto numbers = [&](const char* name) { return sample.numbers(name); };
  put_on_canvas(sample, padded_shape(sample.node(), least, numbers),
                std::vector<std::int64_t>(least.rank()));
}

void pad(SampleContext& sample) { pad_from(sample, sample.input(0).shape()); }

class PadToBatch final : public StepOperator {
 public:
  explicit PadToBatch(const BoundNode& node) : axes_(padded_axes(node)) {}

  void run_step(const StepContext& step, StepDone done) const override {
    std::vector<std::int64_t> longest(axes_.size());
    for (const std::size_t place : step.sound_places()) {
      const Shape& shape = step.input(0)[place].shape();
      for (std::size_t index = 0; index < axes_.size(); ++index)
        longest[index] = std::max(longest[index], shape[axes_[index]]);
    }
    const auto task = [this, longest](SampleContext& sample) {
      Shape shape = sample.input(0).shape();
      for (std::size_t index = 0; index < axes_.size(); ++index)
        shape[axes_[index]] = longest[index];
      pad_from(sample, shape);
    };
    step.for_each_sample(task, std::move(done));
  }

 private:
  std::vector<int> axes_;
};

TensorSpec infer_pad(const BoundNode& node) {
  if (!node.schema->mixes_batch && !node.has("shape") && !node.has("align"))
    throw GraphError(
        "needs argument 'shape' or 'align'; pad_to_batch pads to the largest sample of a batch");
  TensorSpec output = node.inputs[0];
  if (node.is_per_sample("shape")) {
    for (const int axis : padded_axes(node)) output.shape[axis] = kVaries;
  }
  output.shape = padded_shape(node, output.shape, [&](const char* name) {
    const std::vector<std::int64_t> values = node.list<std::int64_t>(name);
    return std::vector<double>(values.begin(), values.end());
  });
  if (is_per_object(output.meaning)) output.meaning = Meaning::padded_objects;
  return output;
}

int height_axis(const BoundNode& node) { return ImageSpec::of_input(node).layout == "CHW" ? 1 : 0; }

void paste(SampleContext& sample) {
  Shape shape = sample.input(0).shape();
  std::vector<std::int64_t> corner(shape.rank());
  const int first = height_axis(sample.node());
  for (int axis = first; const char* position : {"paste_y", "paste_x"}) {
    const auto side = static_cast<double>(shape[axis]);
    const double canvas =
        std::floor(std::max(side * sample.number("ratio"), sample.number("min_canvas_size")));
    corner[axis] = static_cast<std::int64_t>(sample.number(position) * (canvas - side));
    shape[axis++] = static_cast<std::int64_t>(canvas);
  }
  check_image_size(shape[first + 1], shape[first]);
  put_on_canvas(sample, shape, corner);
}

TensorSpec infer_paste(const BoundNode& node) {
  ImageSpec image = ImageSpec::of_input(node);
  image.extent.width = image.extent.height = kVaries;
  return image.tensor_spec();
}

std::vector<int> erased_axes(const BoundNode& node) {
  const std::vector<int> axes = chosen_axes(node);
  return axes.empty() ? std::vector{height_axis(node), height_axis(node) + 1} : axes;
}

void erase(SampleContext& sample) {
  const BoundNode& node = sample.node();
  const std::vector<int> axes = erased_axes(node);
  const std::vector<double> anchors = sample.numbers("anchor");
  const std::vector<double> sizes =
      one_each(sample.numbers("shape"), std::ssize(anchors), "shape", "numbers of 'anchor'");
  if (anchors.size() % axes.size() != 0)
    throw SampleError(fmt::format("argument 'anchor' has {} values, but each region needs {}",
                                  anchors.size(), axes.size()));
  const Strided output = sample.allocate_output(0, sample.input(0).shape());
  copy_elements(sample, sample.input(0), output);
  for (std::size_t index = 0; index < anchors.size();) {
    Strided region = output;
    for (const int axis : axes) {
      const auto extent = static_cast<double>(output.shape[axis]);
      const auto unit = [&](const char* flag) {
        return node.flag("normalized") || node.flag(flag) ? extent : 1;
      };
      const double size = sizes[index] * unit("normalized_shape");
      const double start = anchors[index++] * unit("normalized_anchor") -
                           (node.flag("centered_anchor") ? size / 2 : 0);
      const auto edge = [&](double place) {
        const double inside = std::clamp(place, 0.0, extent);
        return std::llround(node.flag("rounds_down") ? std::floor(static_cast<float>(inside))
                                                     : inside);
      };
      region = region.window(axis, edge(start), edge(start + size) - edge(start));
    }
    fill_elements(sample, region, sample.numbers("fill_value"), channel_axis(node.inputs[0]));
  }
}

TensorSpec infer_erase(const BoundNode& node) {
  erased_axes(node);
  return node.inputs[0];
}

}  // namespace

void add_canvas_operators(Registry& registry) {
  const ArgumentSpec fill =
      arg::reals("fill_value", "For all channels or for each.", 0).per_sample();
  Schema padding = with_output(
      infer_pad,
      {.name = "pad",
       .doc = "Lengthens axes at their ends. It never cuts.",
       .tolerance = "NumPy, exactly",
       .arguments = with_axes(
           "The axes to pad; by default all.",
           {arg::integers("shape", "Their least extents.", 0).within(-1, kLongest).per_sample(),
            arg::integers("align", "Their extents become multiples of this.", 1)
                .within(1, kLongest),
            fill}),
       .supports_gpu = true,
       .treatment = Treatment::states});
  registry.add_function(padding, pad);
  padding.name = "pad_to_batch";
  padding.doc = "Lengthens axes at their ends, to the largest extents in the batch.";
  padding.mixes_batch = true;
  registry.add<PadToBatch>(padding);

  registry.add_function(
      with_output(infer_paste, {.name = "paste",
                                .doc = "Puts an image on a larger canvas.",
                                .tolerance = "NumPy, exactly",
                                .arguments = paste_arguments(
                                    {arg::real("min_canvas_size", "The canvas's least side.", 0)
                                         .within(0, limits::kImageSide)
                                         .per_sample(),
                                     fill}),
                                .supports_gpu = true,
                                .treatment = Treatment::moves,
                                .takes_image = always}),
      paste);
  registry.add_function(
      with_output(infer_erase,
                  {.name = "erase",
                   .doc = "Fills regions with a constant. Their edges are rounded to nearest, and "
                          "they may reach outside.",
                   .tolerance = "NumPy, exactly",
                   .arguments = with_axes(
                       "The axes that the numbers belong to; by default height, then width.",
                       {arg::reals("anchor", "The start of each region, one region after another.")
                            .within(-kLongest, kLongest)
                            .required()
                            .per_sample(),
                        arg::reals("shape", "The extents of each region.")
                            .within(0, kLongest)
                            .required()
                            .per_sample(),
                        arg::flag("normalized_anchor", "Anchors are shares of the extents."),
                        arg::flag("normalized_shape", "Shapes are shares of the extents."),
                        arg::flag("normalized", "Both are."),
                        arg::flag("centered_anchor", "An anchor is its region's centre."),
                        arg::flag("rounds_down", "Edges are rounded down, as in DALI."), fill}),
                   .supports_gpu = true,
                   .treatment = Treatment::moves,
                   .takes_image = names_no_axes}),
      erase);
}

}  // namespace headrace

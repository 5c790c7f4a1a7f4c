// Operators that select, mirror and normalize pixels without resampling them.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/image/random_window.h"
#include "operators/image/volumes.h"
#include "operators/sweeps/strided.h"

namespace headrace {
namespace {

std::vector<double> per_channel(std::vector<double> values, std::int64_t channels,
                                const char* name) {
  return one_each(std::move(values), channels, name, "channels");
}

std::int64_t padded_channels(std::int64_t channels) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(channels)));
}

void check_fit(std::int64_t width, std::int64_t height, const ImageRecipe& image,
               const char* remedy) {
  if (width <= image.x.size && height <= image.y.size) return;
  throw SampleError(
      fmt::format("a window {} wide and {} high does not fit an image {} wide and {} high; "
                  "resize it first, or {}",
                  width, height, image.x.size, image.y.size, remedy));
}

enum class Rounding : std::uint8_t { even, round, truncate };

// Where a window starts that leaves `spare` pixels. `even` is torchvision's center_crop: a tie goes
// to the even pixel, and an odd pixel of padding to the right or the bottom.
std::int64_t window_start(std::int64_t spare, double position, Rounding rounding) {
  const double begin = position * static_cast<double>(spare);
  if (rounding == Rounding::round) return std::llround(begin);
  return static_cast<std::int64_t>(
      begin < 0 || rounding == Rounding::truncate ? begin : std::nearbyint(begin));
}

class Crop : public ImageOperator {
 public:
  explicit Crop(const BoundNode& node)
      : ImageOperator(node),
        size_(node, "crop"),
        height_(node, "crop_h"),
        width_(node, "crop_w"),
        x_(node, "crop_pos_x"),
        y_(node, "crop_pos_y"),
        fill_values_(node, "fill_values"),
        rounding_(node.choice<Rounding>("rounding")),
        pads_(node.text("out_of_bounds_policy") == "pad"),
        trims_(node.text("out_of_bounds_policy") == "trim_to_shape") {}

  void extend(ImageRecipe& recipe, SampleContext& sample) const override {
    std::vector size = {static_cast<double>(recipe.y.size), static_cast<double>(recipe.x.size)};
    if (size_.has_value()) size = sample.numbers(size_);
    const auto height =
        static_cast<std::int64_t>(height_.has_value() ? sample.number(height_) : size[0]);
    const auto width =
        static_cast<std::int64_t>(width_.has_value() ? sample.number(width_) : size[1]);
    if (!pads_ && !trims_) check_fit(width, height, recipe, "set out_of_bounds_policy");
    if (pads_) check_image_size(width, height);
    place(recipe.x, width, sample.number(x_));
    place(recipe.y, height, sample.number(y_));
    recipe.fill_values =
        per_channel(sample.numbers(fill_values_), recipe.output_channels, "fill_values");
  }

 private:
  void place(AxisRecipe& axis, std::int64_t wanted, double position) const {
    const std::int64_t size = trims_ ? std::min(wanted, axis.size) : wanted;
    axis.crop(window_start(axis.size - size, position, rounding_), size);
  }

  SampleArgument size_;
  SampleArgument height_;
  SampleArgument width_;
  SampleArgument x_;
  SampleArgument y_;
  SampleArgument fill_values_;
  Rounding rounding_;
  bool pads_;
  bool trims_;
};

class RandomCrop final : public ImageOperator {
 public:
  explicit RandomCrop(const BoundNode& node)
      : ImageOperator(node), size_(node.list<std::int64_t>("size")) {}

  void extend(ImageRecipe& recipe, SampleContext& sample) const override {
    check_fit(size_[1], size_[0], recipe, "pad it with pad_image");
    RandomStream random = sample.random();
    recipe.y.crop(random.below(recipe.y.size - size_[0] + 1), size_[0]);
    recipe.x.crop(random.below(recipe.x.size - size_[1] + 1), size_[1]);
  }

 private:
  std::vector<std::int64_t> size_;
};

class RandomAreaCrop final : public ImageOperator {
 public:
  explicit RandomAreaCrop(const BoundNode& node)
      : ImageOperator(node), distribution_(window_distribution(node)) {}

  void extend(ImageRecipe& recipe, SampleContext& sample) const override {
    RandomStream random = sample.random();
    const Region window = choose_window({recipe.x.size, recipe.y.size}, distribution_, random);
    recipe.x.crop(window.x, window.width);
    recipe.y.crop(window.y, window.height);
  }

 private:
  WindowDistribution distribution_;
};

void generate_window(SampleContext& sample) {
  RandomStream random = sample.random();
  const Region window =
      choose_window(extent_in(sample.input(0)), window_distribution(sample.node()), random);
  sample.set_output<std::int64_t>(0, {2}, std::array{window.y, window.x});
  sample.set_output<std::int64_t>(1, {2}, std::array{window.height, window.width});
}

constexpr std::array kSides = {"crop_d", "crop_h", "crop_w"};

void crop_volume(SampleContext& sample) {
  constexpr std::array kPositions = {"crop_pos_z", "crop_pos_y", "crop_pos_x"};
  const BoundNode& node = sample.node();
  const std::string& policy = node.text("out_of_bounds_policy");
  Shape shape = sample.input(0).shape();
  std::vector<std::int64_t> corner(shape.rank());
  for (int side = 0; side < 3; ++side) {
    const int axis = depth_axis(node) + side;
    std::int64_t size = node.has(kSides[side]) ? sample.integer(kSides[side]) : shape[axis];
    if (node.has("crop")) size = static_cast<std::int64_t>(sample.numbers("crop")[side]);
    if (policy == "trim_to_shape") size = std::min(size, shape[axis]);
    if (policy == "error" && size > shape[axis]) {
      throw SampleError(fmt::format(
          "a window side of {} does not fit axis {} of a volume of {}; set out_of_bounds_policy",
          size, axis, to_string(sample.input(0).shape())));
    }
    corner[axis] = -window_start(shape[axis] - size, sample.number(kPositions[side]),
                                 node.choice<Rounding>("rounding"));
    shape[axis] = size;
  }
  place_elements(sample, sample.input(0), sample.allocate_output(0, shape), corner,
                 sample.numbers("fill_values"), channel_axis(node.inputs[0]));
}

void flip_volume(SampleContext& sample) {
  Strided view = sample.input(0);
  for (int axis = depth_axis(sample.node());
       const char* name : {"depthwise", "vertical", "horizontal"}) {
    if (sample.number(name) != 0 && view.shape[axis] > 0) view = view.reversed(axis);
    ++axis;
  }
  copy_elements(sample, view, sample.allocate_output(0, view.shape));
}

void flip(AxisRecipe& axis) {
  axis.flipped = !axis.flipped;
  std::swap(axis.pad_before, axis.pad_after);
}

class Flip final : public ImageOperator {
 public:
  explicit Flip(const BoundNode& node)
      : ImageOperator(node), horizontal_(node, "horizontal"), vertical_(node, "vertical") {}

  void extend(ImageRecipe& recipe, SampleContext& sample) const override {
    if (sample.number(horizontal_) != 0) flip(recipe.x);
    if (sample.number(vertical_) != 0) flip(recipe.y);
  }

 private:
  SampleArgument horizontal_;
  SampleArgument vertical_;
};

void check_deviations(const std::vector<double>& deviations) {
  if (std::ranges::count(deviations, 0.0) > 0) throw SampleError("argument 'std' must not hold 0");
}

class CropMirrorNormalize final : public Crop {
 public:
  explicit CropMirrorNormalize(const BoundNode& node)
      : Crop(node),
        mirror_(node, "mirror"),
        mean_(node, "mean"),
        std_(node, "std"),
        scale_(node.real("scale")),
        shift_(node.real("shift")),
        pad_output_(node.flag("pad_output")) {}

  void extend(ImageRecipe& recipe, SampleContext& sample) const override {
    if (pad_output_) recipe.output_channels = padded_channels(recipe.channels);
    Crop::extend(recipe, sample);
    if (sample.number(mirror_) != 0) flip(recipe.x);

    const std::vector<double> means = per_channel(sample.numbers(mean_), recipe.channels, "mean");
    const std::vector<double> deviations =
        per_channel(sample.numbers(std_), recipe.channels, "std");
    check_deviations(deviations);
    Normalization normalization{.shift = static_cast<float>(shift_)};
    for (const double mean : means) normalization.mean.push_back(static_cast<float>(mean));
    for (const double deviation : deviations)
      normalization.factor.push_back(static_cast<float>(scale_ / deviation));
    recipe.normalization = std::move(normalization);
  }

 private:
  SampleArgument mirror_;
  SampleArgument mean_;
  SampleArgument std_;
  double scale_;
  double shift_;
  bool pad_output_;
};

std::int64_t infer_side(const BoundNode& node, const char* name, int index, std::int64_t input) {
  node.exclude_each_other({"crop", name});
  if (!node.has("crop") && !node.has(name)) return input;
  if (node.is_per_sample("crop") || node.is_per_sample(name)) return kVaries;
  const std::int64_t side =
      node.has(name) ? node.integer(name) : node.list<std::int64_t>("crop")[index];
  const std::string& policy = node.text("out_of_bounds_policy");
  if (policy == "trim_to_shape") return std::min(side, input);
  if (policy == "error" && input != kVaries && side > input) {
    throw GraphError(fmt::format("a window side of {} does not fit its input, {}", side,
                                 to_string(node.inputs[0])));
  }
  return side;
}

ImageSpec infer_window(const BoundNode& node) {
  ImageSpec image = ImageSpec::of_input(node);
  image.extent.height = infer_side(node, "crop_h", 0, image.extent.height);
  image.extent.width = infer_side(node, "crop_w", 1, image.extent.width);
  return image;
}

TensorSpec infer_cropped_volume(const BoundNode& node) {
  expect_three(node, "crop");
  TensorSpec volume = node.inputs[0];
  for (int side = 0; side < 3; ++side) {
    std::int64_t& extent = volume.shape[depth_axis(node) + side];
    extent = infer_side(node, kSides[side], side, extent);
  }
  return volume;
}

void check_per_channel(const BoundNode& node, const char* name, std::int64_t channels) {
  if (channels != kVaries) per_channel(node.list<double>(name), channels, name);
}

std::vector<TensorSpec> infer_crop(const BoundNode& node) {
  if (!node.has("crop") && !node.has("crop_h") && !node.has("crop_w"))
    throw GraphError("needs argument 'crop', 'crop_h' or 'crop_w'");
  const ImageSpec image = infer_window(node);
  check_per_channel(node, "fill_values", image.extent.channels);
  return {image.tensor_spec()};
}

std::vector<TensorSpec> infer_normalize(const BoundNode& node) {
  ImageSpec image = infer_window(node);
  std::int64_t& channels = image.extent.channels;
  check_per_channel(node, "mean", channels);
  check_per_channel(node, "std", channels);
  check_deviations(node.list<double>("std"));
  refuse_unit_statistics(node, "std");
  if (node.flag("pad_output") && channels != kVaries) channels = padded_channels(channels);
  check_per_channel(node, "fill_values", channels);
  image.dtype = dtype_named(node.text("dtype"));
  image.layout = node.text("output_layout").ends_with("chw") ? "CHW" : "HWC";
  return {image.tensor_spec()};
}

std::vector<ArgumentSpec> crop_window_arguments() {
  constexpr double kSide = limits::kImageSide;
  return {
      arg::integers("crop", "The window's height and width.")
          .per_sample()
          .length(2)
          .within(1, kSide),
      arg::integer("crop_h", "The window's height; by default the image's.")
          .per_sample()
          .within(1, kSide),
      arg::integer("crop_w", "The window's width; by default the image's.")
          .per_sample()
          .within(1, kSide),
      arg::real("crop_pos_x", "The window's place: 0 is left, 1 is right.", 0.5)
          .per_sample()
          .within(0, 1),
      arg::real("crop_pos_y", "The window's place: 0 is top, 1 is bottom.", 0.5)
          .per_sample()
          .within(0, 1),
      arg::text("rounding",
                "How the window's start becomes a whole pixel. A tie goes to the even one as in "
                "torchvision, or with `round` up as in DALI.",
                "even")
          .one_of({"even", "round", "truncate"}),
      arg::text("out_of_bounds_policy", "What to do if the window is larger than the image.",
                "error")
          .one_of({"error", "pad", "trim_to_shape"}),
      arg::reals("fill_values", "The output's value in padding, for all channels or for each.", 0),
  };
}

std::vector<ArgumentSpec> normalize_arguments() {
  std::vector<ArgumentSpec> arguments = {
      arg::reals("mean", "For all channels or for each.", 0).per_sample(),
      arg::reals("std", "For all channels or for each.", 1).per_sample(),
      arg::real("scale", "Multiplies the result.", 1),
      arg::real("shift", "Is added last.", 0),
      arg::flag("mirror", "Swaps left and right, after the crop.").per_sample(),
      arg::text("dtype", "The output's element type.", "float32")
          .one_of({"float32", "float16", "bfloat16", "uint8", "int8"}),
      arg::text("output_layout", "The order of the output's axes. A clip's frames come first.",
                "chw")
          .one_of({"chw", "hwc", "fchw", "fhwc"}),
      arg::flag("pad_output", "Pads the channels to a power of two."),
  };
  std::ranges::copy(crop_window_arguments(), std::back_inserter(arguments));
  return arguments;
}

}  // namespace

void add_crop_operators(Registry& registry) {
  std::vector<ArgumentSpec> window = crop_window_arguments();
  window.front().volume_length = 3;
  add_with_volumes(registry,
                   {
                       .name = "crop",
                       .doc = "Cuts a window out of an image. The default is the centre, rounded "
                              "as in torchvision.",
                       .min_inputs = 1,
                       .max_inputs = 1,
                       .arguments = window,
                       .supports_gpu = true,
                       .fusion = FusionRole::crop,
                       .treatment = Treatment::moves,
                       .takes_image = always,
                       .infer = infer_crop,
                   },
                   Registry::making<Crop>(),
                   {{arg::integer("crop_d", "For a volume, the window's depth.")
                         .per_sample()
                         .within(1, limits::kImageSide),
                     arg::real("crop_pos_z", "For a volume, its place in depth.", 0.5)
                         .per_sample()
                         .within(0, 1)},
                    infer_cropped_volume,
                    crop_volume});

  registry.add<RandomAreaCrop>(with_output(
      [](const BoundNode& node) {
        window_distribution(node);
        ImageSpec image = ImageSpec::of_input(node);
        image.extent.width = image.extent.height = kVaries;
        return image.tensor_spec();
      },
      {.name = "random_area_crop",
       .doc = "Cuts out the window of `random_resized_crop`, and does not scale it. Input sets of "
              "one size get the same window.",
       .arguments = window_arguments(),
       .supports_gpu = true,
       .random = true,
       .fusion = FusionRole::crop,
       .treatment = Treatment::moves,
       .takes_image = always}));

  registry.add_function({.name = "random_crop_generator",
                         .doc = "Draws the window of `random_resized_crop` for an image whose "
                                "shape is its input. Both outputs count rows, then columns.",
                         .min_inputs = 1,
                         .max_inputs = 1,
                         .outputs = {"anchor", "shape"},
                         .arguments = window_arguments(),
                         .random = true,
                         .light = true,
                         .infer =
                             [](const BoundNode& node) {
                               window_distribution(node);
                               expect_image_shape(node);
                               return std::vector<TensorSpec>(2, {DType::int64, {2}});
                             }},
                        generate_window);
  registry.add<RandomCrop>({
      .name = "random_crop",
      .doc = "Cuts out a window whose place is drawn evenly. Input sets of one size get the same "
             "window.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments = {arg::integers("size", "The window's height and width.")
                        .required()
                        .length(2)
                        .within(1, limits::kImageSide)},
      .supports_gpu = true,
      .random = true,
      .fusion = FusionRole::crop,
      .treatment = Treatment::moves,
      .takes_image = always,
      .infer =
          [](const BoundNode& node) {
            const std::vector<std::int64_t> size = node.list<std::int64_t>("size");
            ImageSpec image = ImageSpec::of_input(node);
            image.extent = {size[1], size[0], image.extent.channels};
            return std::vector{image.tensor_spec()};
          },
  });
  add_with_volumes(registry,
                   {
                       .name = "flip",
                       .doc = "Mirrors an image.",
                       .min_inputs = 1,
                       .max_inputs = 1,
                       .arguments =
                           {
                               arg::flag("horizontal", "Swaps left and right.", true).per_sample(),
                               arg::flag("vertical", "Swaps top and bottom.").per_sample(),
                           },
                       .supports_gpu = true,
                       .fusion = FusionRole::flip,
                       .treatment = Treatment::moves,
                       .takes_image = always,
                       .infer =
                           [](const BoundNode& node) {
                             return std::vector{ImageSpec::of_input(node).tensor_spec()};
                           },
                   },
                   Registry::making<Flip>(),
                   {{arg::flag("depthwise", "For a volume, swaps front and back.").per_sample()},
                    [](const BoundNode& node) { return node.inputs[0]; },
                    flip_volume});
  registry.add<CropMirrorNormalize>({
      .name = "crop_mirror_normalize",
      .doc = "Crops and mirrors an image if asked to, and computes `(input - mean) * (scale / std) "
             "+ shift` in float32.",
      .min_inputs = 1,
      .max_inputs = 1,
      .arguments = normalize_arguments(),
      .renamed_arguments = {{"output_dtype", "dtype"}},
      .removed_arguments = {{"image_type", "the channel count comes from the input"}},
      .supports_gpu = true,
      .fusion = FusionRole::normalize,
      .treatment = Treatment::maps,
      .takes_image = always,
      .infer = infer_normalize,
  });
}

}  // namespace headrace

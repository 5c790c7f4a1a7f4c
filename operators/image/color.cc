// Operators that are a linear map of each pixel's channels.

#include <fmt/format.h>

#include <cmath>
#include <numbers>

#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/sweeps/submit.h"

namespace headrace {
namespace {

// One row for each output channel: three factors, and then a constant that is added.
using ColorMap = std::array<std::array<double, 4>, 3>;

ColorMap operator*(const ColorMap& second, const ColorMap& first) {
  ColorMap both{};
  for (int row = 0; row < 3; ++row) {
    both[row][3] = second[row][3];
    for (int column = 0; column < 4; ++column) {
      for (int inner = 0; inner < 3; ++inner)
        both[row][column] += second[row][inner] * first[inner][column];
    }
  }
  return both;
}

ColorMap scaling(double factor, double shift) {
  return {{{factor, 0, 0, shift}, {0, factor, 0, shift}, {0, 0, factor, shift}}};
}

ColorMap inverse(const ColorMap& map) {
  ColorMap result{};
  const auto cofactor = [&](int row, int column) {
    const auto at = [&](int down, int right) {
      return map[(row + down) % 3][(column + right) % 3];
    };
    return at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1);
  };
  const double determinant =
      map[0][0] * cofactor(0, 0) + map[0][1] * cofactor(0, 1) + map[0][2] * cofactor(0, 2);
  for (int row = 0; row < 3; ++row) {
    for (int column = 0; column < 3; ++column) {
      result[row][column] = cofactor(column, row) / determinant;
      result[row][3] -= result[row][column] * map[column][3];
    }
  }
  return result;
}

double white(DType dtype) {
  if (dtype == DType::float32) return 1;
  return dtype == DType::uint8 ? 255 : 65535;
}

double mid_grey(DType dtype) { return dtype == DType::float32 ? 0.5 : (white(dtype) + 1) / 2; }

void check_channels(std::int64_t found, std::int64_t needed) {
  if (found != needed && found != kVaries)
    throw SampleError(fmt::format("needs {} channels, but the image has {}", needed, found));
}

void map_colors(SampleContext& sample, const ColorMap& map, int from_channels = 3,
                int to_channels = 3) {
  const Tensor& input = sample.input(0);
  const Shape& shape = input.shape();
  check_channels(shape.rank() == 2 ? 1 : shape[2], from_channels);
  sweeps::ColorMatrix task{.from_channels = from_channels, .to_channels = to_channels};
  for (int row = 0; row < 3; ++row) std::ranges::copy(map[row], task.rows[row].begin());
  submit(sample, {task, 1, shape[0] * shape[1]}, input,
         sample.allocate_output(0, {shape[0], shape[1], to_channels}));
}

TensorSpec infer_colors(const BoundNode& node, DType dtype, int from_channels, int to_channels) {
  expect_pixel_type(node);
  const Shape shape = interleaved_image(node).shape;
  check_channels(shape.rank() == 2 ? 1 : shape[2], from_channels);
  return {dtype, {shape[0], shape[1], to_channels}, "HWC"};
}

ColorMap hue_and_saturation(const SampleContext& sample) {
  constexpr ColorMap kToYiq = {
      {{0.299, 0.587, 0.114}, {0.596, -0.274, -0.321}, {0.211, -0.523, 0.311}}};
  const double angle = sample.number("hue") * std::numbers::pi / 180;
  const double cos = sample.number("saturation") * std::cos(angle);
  const double sin = sample.number("saturation") * std::sin(angle);
  return inverse(kToYiq) * ColorMap{{{1, 0, 0}, {0, cos, sin}, {0, -sin, cos}}} * kToYiq;
}

void hsv(SampleContext& sample) {
  map_colors(sample, scaling(sample.number("value"), 0) * hue_and_saturation(sample));
}

void color_twist(SampleContext& sample) {
  const double contrast = sample.number("contrast");
  const ColorMap stretch = scaling(contrast, mid_grey(sample.input(0).dtype()) * (1 - contrast));
  map_colors(sample,
             scaling(sample.number("brightness"), 0) * stretch * hue_and_saturation(sample));
}

void brightness_contrast(SampleContext& sample) {
  const Tensor& input = sample.input(0);
  const Tensor& output = sample.allocate_output(0, input.shape());
  const double centre = sample.node().has("contrast_center") ? sample.number("contrast_center")
                                                             : mid_grey(input.dtype());
  const double brightness = sample.number("brightness");
  const double shift =
      sample.number("brightness_shift") * white(output.dtype()) + brightness * centre;
  const std::vector<float> pair = {static_cast<float>(centre),
                                   static_cast<float>(brightness * sample.number("contrast"))};
  const std::int64_t count = input.shape().elements();
  submit(sample, {sweeps::Rescale{{.inner = count}, nullptr, static_cast<float>(shift)}, 1, count},
         input, output, as_table(pair));
}

TensorSpec infer_brightness(const BoundNode& node) {
  expect_pixel_type(node);
  return {dtype_or(node, node.inputs[0].dtype), node.inputs[0].shape, node.inputs[0].layout};
}

enum class Space : std::uint8_t { rgb, bgr, gray, ycbcr };

int channels_of(const BoundNode& node, const char* argument) {
  return node.choice<Space>(argument) == Space::gray ? 1 : 3;
}

// Grey gets the map of YCbCr, since the caller then keeps only its first channel.
ColorMap from_rgb(Space space, DType dtype) {
  if (space == Space::rgb) return scaling(1, 0);
  if (space == Space::bgr) return {{{0, 0, 1}, {0, 1, 0}, {1, 0, 0}}};
  const double middle = mid_grey(dtype);
  return {{{0.299, 0.587, 0.114},
           {-0.168736, -0.331264, 0.5, middle},
           {0.5, -0.418688, -0.081312, middle}}};
}

void convert_space(SampleContext& sample) {
  const BoundNode& node = sample.node();
  const DType dtype = sample.input(0).dtype();
  const auto source = node.choice<Space>("image_type");
  const ColorMap to_rgb =
      source == Space::gray ? ColorMap{{{1}, {1}, {1}}} : inverse(from_rgb(source, dtype));
  map_colors(sample, from_rgb(node.choice<Space>("output_type"), dtype) * to_rgb,
             channels_of(node, "image_type"), channels_of(node, "output_type"));
}

TensorSpec infer_space(const BoundNode& node) {
  if (node.text("image_type") == node.text("output_type"))
    throw GraphError("'image_type' and 'output_type' are the same");
  return infer_colors(node, node.inputs[0].dtype, channels_of(node, "image_type"),
                      channels_of(node, "output_type"));
}

}  // namespace

void add_color_operators(Registry& registry) {
  const auto factor = [](const char* name, const char* doc) {
    return arg::real(name, doc, 1).per_sample();
  };
  const auto infer_rgb = [](const BoundNode& node) {
    return infer_colors(node, dtype_or(node, node.inputs[0].dtype), 3, 3);
  };
  const ArgumentSpec dtype =
      arg::text("dtype",
                "The output's element type; by default the input's. Values are not rescaled.")
          .one_of({"uint8", "uint16", "float32"});
  const ArgumentSpec hue = arg::real("hue", "Degrees to turn it by.", 0).per_sample();
  const ArgumentSpec saturation = factor("saturation", "0 gives grey.");
  const ArgumentSpec brightness = factor("brightness", "0 gives black.");
  const ArgumentSpec contrast = factor("contrast", "0 gives an even grey.");
  const std::vector<std::string> spaces = {"rgb", "bgr", "gray", "ycbcr"};
  registry.add_function(
      with_output(
          infer_brightness,
          {.name = "brightness_contrast",
           .doc = "Computes `brightness_shift * white + brightness * (contrast_center + contrast * "
                  "(input - contrast_center))`. White is 1 in float32.",
           .tolerance = "DALI, within 1",
           .arguments = {brightness,
                         arg::real("brightness_shift", "A share of white.", 0).per_sample(),
                         contrast,
                         arg::real("contrast_center", "By default half of white.").per_sample(),
                         dtype},
           .supports_gpu = true,
           .takes_frames = true}),
      brightness_contrast);
  registry.add_function(
      with_output(infer_rgb,
                  {.name = "hsv",
                   .doc = "Changes the hue, saturation and value of an RGB image, by a linear map "
                          "in YIQ space.",
                   .tolerance = "DALI, within 1",
                   .arguments = {hue, saturation, factor("value", "0 gives black."), dtype},
                   .supports_gpu = true,
                   .takes_image = always}),
      hsv);
  registry.add_function(
      with_output(infer_rgb,
                  {.name = "color_twist",
                   .doc = "Does the work of `hsv` and then `brightness_contrast` in one pass.",
                   .tolerance = "DALI, within 1",
                   .arguments = {hue, saturation, contrast, brightness, dtype},
                   .supports_gpu = true,
                   .takes_image = always}),
      color_twist);
  registry.add_function(
      with_output(
          infer_space,
          {.name = "color_space_conversion",
           .doc = "Converts between colour spaces. YCbCr has the full range, as in JPEG.",
           .tolerance = "Pillow, within 1",
           .arguments = {arg::text("image_type", "The input's.").one_of(spaces).required(),
                         arg::text("output_type", "The output's.").one_of(spaces).required()},
           .supports_gpu = true,
           .takes_image = always}),
      convert_space);
}

}  // namespace headrace

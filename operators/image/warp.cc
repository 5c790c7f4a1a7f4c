#include "operators/image/warp.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/image/volumes.h"
#include "operators/sweeps/submit.h"

namespace headrace {
namespace {

// The limit on a matrix's entries. Together with limits::kImageSide, it keeps the fixed-point
// coordinates of WarpNearest within 64 bits.
constexpr double kLargestEntry = 1e7;

Shape resized(Shape shape, std::int64_t height, std::int64_t width) {
  shape[0] = height;
  shape[1] = width;
  return shape;
}

WarpStyle style_of(const SampleContext& sample) {
  return {filter_named(filter_name(sample.node())), sample.node().choice<sweeps::Border>("border"),
          sample.numbers("fill_value")};
}

Tensor outside_pixel(const WarpStyle& style, DType dtype, std::int64_t channels) {
  return numbers_as(style.filter == FilterKind::nearest ? dtype : DType::float32,
                    one_each(style.fill, channels, "fill_value", "channels"));
}

// `geometry` needs only its matrix and maps.
void warp_by(SampleContext& sample, const Tensor& from, const Tensor& to,
             sweeps::WarpGeometry geometry, const WarpStyle& style) {
  const Extent source = extent_of(from.shape());
  const Extent target = extent_of(to.shape());
  geometry = {geometry.matrix, geometry.map_x, geometry.map_y,  source.width,
              source.height,   target.width,   source.channels, style.border};
  Sweep sweep{sweeps::WarpNearest{geometry}, target.height, target.width};
  if (style.filter == FilterKind::linear) sweep.task = sweeps::WarpFiltered<2>{geometry};
  if (style.filter == FilterKind::cubic) sweep.task = sweeps::WarpFiltered<4>{geometry};
  submit(sample, sweep, from, to, outside_pixel(style, to.dtype(), source.channels).bytes());
}

void warp_to(SampleContext& sample, Extent target, const sweeps::WarpGeometry& geometry) {
  const Tensor& input = sample.input(0);
  check_image_size(target.width, target.height);
  warp_by(sample, input,
          sample.allocate_output(0, resized(input.shape(), target.height, target.width)), geometry,
          style_of(sample));
}

Extent size_or(const SampleContext& sample, Extent fallback) {
  if (!sample.node().has("size")) return fallback;
  const std::vector<double> size = sample.numbers("size");
  return {static_cast<std::int64_t>(size[1]), static_cast<std::int64_t>(size[0])};
}

// The size that holds all of the rotated image. Its edges are rounded outwards to the source's grid
// of pixels.
Extent rotated_extent(double degrees, Extent source) {
  const PlaneMap map = rotation(degrees, source, source);
  if (map[0] == 0) return {source.height, source.width};
  const auto side = [&](std::int64_t own, std::int64_t other) {
    const double centre = static_cast<double>(own) / 2;
    const double reach =
        std::abs(map[0]) * centre + std::abs(map[1]) * static_cast<double>(other) / 2;
    return static_cast<std::int64_t>(std::ceil(centre + reach) - std::floor(centre - reach));
  };
  return {side(source.width, source.height), side(source.height, source.width)};
}

void rotate(SampleContext& sample) {
  const double angle = sample.number("angle");
  const Extent source = extent_of(sample.input(0).shape());
  const Extent canvas = sample.node().flag("tight_canvas") ? tight_canvas(angle, source)
                                                           : rotated_extent(angle, source);
  const Extent target = size_or(sample, sample.node().flag("keep_size") ? source : canvas);
  warp_to(sample, target, {rotation(angle, source, target)});
}

void warp_by_matrix(SampleContext& sample) {
  PlaneMap map = plane_map(sample.numbers("matrix"));
  if (sample.node().has("pixel_origin") && sample.node().text("pixel_origin") == "center") {
    // Half a pixel is taken off before the map, and put back after it.
    for (std::size_t row = 0; row < 9; row += 3) map[row + 2] -= (map[row] + map[row + 1]) / 2;
    for (std::size_t entry = 0; entry < 6; ++entry) map[entry] += map[6 + entry % 3] / 2;
  }
  warp_to(sample, size_or(sample, extent_of(sample.input(0).shape())),
          {sample.node().flag("inverse_map") ? map : inverted(map)});
}

void remap(SampleContext& sample) {
  const Tensor& xs = sample.input(1);
  const Tensor& ys = sample.input(2);
  if (xs.shape() != ys.shape())
    throw SampleError(fmt::format("its maps differ in shape: {} and {}", to_string(xs.shape()),
                                  to_string(ys.shape())));
  const double shift = sample.node().text("pixel_origin") == "center" ? 0.5 : 0;
  const auto places = [](const Tensor& map) {
    return reinterpret_cast<const float*>(map.buffer().get());
  };
  warp_to(sample, {xs.shape()[1], xs.shape()[0]},
          {affine_map(1, 0, shift, 0, 1, shift), places(xs), places(ys)});
}

TensorSpec infer_remap(const BoundNode& node) {
  TensorSpec image = resampled(node, interleaved_image(node));
  if (filter_name(node) != "nearest") expect_pixel_type(node);
  for (const int input : {1, 2}) {
    const TensorSpec& map = node.inputs[input];
    expect_input(node, input, map.dtype == DType::float32 && map.shape.rank() == 2,
                 "maps of float32[height, width]");
  }
  image.shape = resized(image.shape, node.inputs[1].shape[0], node.inputs[1].shape[1]);
  return image;
}

// A volume's sizes, in the order x, y and z.
using Sizes = std::array<std::int64_t, 3>;

Sizes volume_sizes(const SampleContext& sample) {
  const std::int64_t* depth = sample.input(0).shape().begin() + depth_axis(sample.node());
  if (sample.input(0).shape().elements() == 0) throw SampleError("the volume is empty");
  return {depth[2], depth[1], depth[0]};
}

Sizes volume_size_or(const SampleContext& sample, Sizes fallback) {
  if (sample.node().has("size"))
    std::ranges::reverse_copy(sample.numbers("size"), fallback.begin());
  return fallback;
}

void warp_volume(SampleContext& sample, const std::array<double, 12>& matrix, Sizes target) {
  const Tensor& input = sample.input(0);
  const int depth = depth_axis(sample.node());
  Shape shape = input.shape();
  for (int axis = 0; axis < 3; ++axis) shape[depth + 2 - axis] = target[axis];
  const Tensor& output = sample.allocate_output(0, shape);
  const std::int64_t channels = depth == 0 && shape.rank() == 4 ? shape[3] : 1;
  const WarpStyle style = style_of(sample);
  const sweeps::VolumeGeometry geometry{matrix,   volume_sizes(sample), target[0], target[1],
                                        channels, style.border};
  Sweep sweep{sweeps::WarpVolumeNearest{geometry}, target[1] * target[2], target[0]};
  if (style.filter == FilterKind::linear) sweep.task = sweeps::WarpVolumeLinear{geometry};
  const Tensor outside = outside_pixel(style, input.dtype(), depth == 0 ? channels : shape[0]);
  if (depth == 0) return submit(sample, sweep, input, output, outside.bytes());
  for (std::int64_t plane = 0; plane < shape[0]; ++plane)
    submit(sample, sweep, input.slice(plane), output.slice(plane), outside.slice(plane).bytes());
}

void rotate_volume(SampleContext& sample) {
  const std::array turn = rotation_about(sample.numbers("axis"), sample.number("angle"));
  const Sizes source = volume_sizes(sample);
  const Sizes target =
      volume_size_or(sample, sample.node().flag("keep_size") ? source : tight_canvas(turn, source));
  std::array<double, 12> matrix{};
  for (std::size_t row = 0; row < 3; ++row) {
    matrix[4 * row + 3] = static_cast<double>(source[row]) / 2;
    for (std::size_t column = 0; column < 3; ++column) {
      matrix[4 * row + column] = turn[3 * column + row];  // The way back is the transpose.
      matrix[4 * row + 3] -= matrix[4 * row + column] * static_cast<double>(target[column]) / 2;
    }
  }
  warp_volume(sample, matrix, target);
}

void warp_volume_by_matrix(SampleContext& sample) {
  std::array<double, 12> matrix{};
  std::ranges::copy(one_each(sample.numbers("matrix"), 12, "matrix", "entries"), matrix.begin());
  if (!sample.node().flag("inverse_map")) {
    const auto [a, b, c, x, d, e, f, y, g, h, i, z] = matrix;
    const PlaneMap back = inverted({a, b, c, d, e, f, g, h, i});
    for (std::size_t row = 0; row < 3; ++row) {
      std::copy_n(&back[3 * row], 3, &matrix[4 * row]);
      matrix[4 * row + 3] = -back[3 * row] * x - back[3 * row + 1] * y - back[3 * row + 2] * z;
    }
  }
  warp_volume(sample, matrix, volume_size_or(sample, volume_sizes(sample)));
}

TensorSpec infer_warped_volume(const BoundNode& node) {
  if (filter_name(node) == "cubic") throw GraphError("a volume takes only nearest and linear");
  if (filter_name(node) == "linear") expect_pixel_type(node);
  expect_three(node, "size");
  const bool rotates = node.schema->find_argument("angle") != nullptr;
  if (rotates) node.exclude_each_other({"size", "keep_size"});
  if (rotates && !node.has("axis")) throw GraphError("needs argument 'axis' to rotate a volume");
  if (!rotates && node.length_of("matrix") == 6)
    throw GraphError("for a volume, argument 'matrix' needs three rows of four");
  TensorSpec volume = resampled(node, node.inputs[0]);
  if (!node.has("size") && (!rotates || node.flag("keep_size"))) return volume;
  std::vector<std::int64_t> size = node.list<std::int64_t>("size");
  size.resize(3, kVaries);
  for (int axis = 0; axis < 3; ++axis) volume.shape[depth_axis(node) + axis] = size[axis];
  return volume;
}

TensorSpec infer_warp(const BoundNode& node) {
  TensorSpec image = resampled(node, interleaved_image(node));
  if (filter_name(node) != "nearest") expect_pixel_type(node);
  const bool rotates = node.schema->find_argument("angle") != nullptr;
  if (rotates) node.exclude_each_other({"size", "keep_size"});
  if (!node.has("size") && (!rotates || node.flag("keep_size"))) return image;
  std::vector<std::int64_t> size = node.list<std::int64_t>("size");
  size.resize(2, kVaries);
  image.shape = resized(image.shape, size[0], size[1]);
  return image;
}

Schema warp_schema(const char* name, const char* doc, std::vector<ArgumentSpec> arguments) {
  arguments.insert(
      arguments.end(),
      {arg::text(
           "interp_type",
           "The filter. A mask takes nearest, unless this is given in a call on that mask alone.",
           "linear")
           .one_of({"nearest", "linear", "cubic"}),
       arg::text(
           "border",
           "What lies outside the input. `fill` cuts hard at the edge, and cuts fractions off, as "
           "Pillow does. `blend` filters across to the fill value. The others are NumPy's.",
           "fill")
           .one_of({"fill", "edge", "reflect", "symmetric", "wrap", "blend"}),
       arg::reals("fill_value", "Outside the input, for all channels or for each.", 0)
           .per_sample()});
  return with_output(
      infer_warp,
      {.name = name,
       .doc = doc,
       .tolerance = "Pillow, within 1 if filtered; nearest picks the same pixels, but for ties",
       .arguments = std::move(arguments),
       .supports_gpu = true,
       .treatment = Treatment::states,
       .takes_image = always});
}

}  // namespace

PlaneMap plane_map(const std::vector<double>& rows) {
  if (rows.size() != 6 && rows.size() != 9)
    throw SampleError(fmt::format("argument 'matrix' has {} values", rows.size()));
  PlaneMap map = affine_map(0, 0, 0, 0, 0, 0);
  std::ranges::copy(rows, map.begin());
  return map;
}

PlaneMap inverted(const PlaneMap& map) {
  const auto [a, b, c, d, e, f, g, h, i] = map;
  PlaneMap inverse = {e * i - f * h, c * h - b * i, b * f - c * e, f * g - d * i, a * i - c * g,
                      c * d - a * f, d * h - e * g, b * g - a * h, a * e - b * d};
  const double size = a * inverse[0] + b * inverse[3] + c * inverse[6];
  for (double& entry : inverse) {
    entry /= size;
    if (!(std::abs(entry) <= kLargestEntry)) throw SampleError("argument 'matrix' has no inverse");
  }
  return inverse;
}

std::array<double, 9> rotation_about(const std::vector<double>& axis, double degrees) {
  const double length = std::hypot(axis[0], axis[1], axis[2]);
  if (length == 0) throw SampleError("argument 'axis' has no direction");
  const double x = axis[0] / length;
  const double y = axis[1] / length;
  const double z = axis[2] / length;
  const PlaneMap flat = rotation(degrees, {}, {});
  const double cos = flat[0];
  const double sin = flat[3];
  const double rest = 1 - cos;
  return {x * x * rest + cos,     x * y * rest - z * sin, x * z * rest + y * sin,
          x * y * rest + z * sin, y * y * rest + cos,     y * z * rest - x * sin,
          x * z * rest - y * sin, y * z * rest + x * sin, z * z * rest + cos};
}

std::array<std::int64_t, 3> tight_canvas(const std::array<double, 9>& rows,
                                         std::array<std::int64_t, 3> sizes) {
  constexpr double kNegligible = 0.01;
  std::array<std::int64_t, 3> canvas{};
  for (std::size_t row = 0; row < 3; ++row) {
    double reach = 0;
    std::size_t nearest = row;
    for (std::size_t column = 0; column < 3; ++column) {
      const double share = std::abs(rows[3 * row + column]);
      reach += share * static_cast<double>(sizes[column]);
      if (share > std::abs(rows[3 * row + nearest])) nearest = column;
    }
    canvas[row] = static_cast<std::int64_t>(std::ceil(reach - kNegligible));
    canvas[row] += (canvas[row] ^ sizes[nearest]) & 1;
  }
  return canvas;
}

Extent tight_canvas(double degrees, Extent source) {
  const Sizes canvas = tight_canvas(rotation(degrees, {}, {}), {source.width, source.height, 1});
  return {canvas[0], canvas[1]};
}

PlaneMap rotation(double degrees, Extent source, Extent target) {
  const double angle = -std::fmod(degrees, 360) * std::numbers::pi / 180;
  // Rounding to 15 digits makes the sine and the cosine of a right angle exact.
  const auto tidy = [](double value) { return std::round(value * 1e15) / 1e15; };
  const double cos = tidy(std::cos(angle));
  const double sin = tidy(std::sin(angle));
  const auto half = [](std::int64_t side) { return static_cast<double>(side) / 2; };
  const double x = half(target.width);
  const double y = half(target.height);
  return affine_map(cos, sin, half(source.width) - cos * x - sin * y, -sin, cos,
                    half(source.height) + sin * x - cos * y);
}

void warp(SampleContext& sample, const Tensor& from, const Tensor& to, const PlaneMap& map,
          const WarpStyle& style) {
  warp_by(sample, from, to, {map}, style);
}

void add_warp_operators(Registry& registry) {
  const auto size = [](std::size_t for_volumes) {
    return arg::integers("size", "The output's height and width.")
        .length(2, for_volumes)
        .within(1, limits::kImageSide)
        .per_sample();
  };
  const auto matrix = [](const char* doc) {
    return arg::reals("matrix", doc).within(-kLargestEntry, kLargestEntry).required().per_sample();
  };
  const ArgumentSpec origin =
      arg::text("pixel_origin", "The point of the first pixel that is 0. OpenCV's is `center`.",
                "corner")
          .one_of({"corner", "center"});
  const ArgumentSpec inverse_map =
      arg::flag("inverse_map", "The matrix leads from the output to the input.", true);

  add_with_volumes(
      registry,
      warp_schema(
          "rotate",
          "Turns an image about its centre. By default the output grows to hold all of it.",
          {arg::real("angle", "Degrees, counterclockwise.").required().per_sample(),
           arg::flag("keep_size", "The output is as large as the input."),
           arg::flag("tight_canvas",
                     "The output grows as in DALI, and not as in Pillow. A volume's always does."),
           size(3)}),
      Registry::running(rotate),
      {{arg::reals("axis", "For a volume, the x, y and z of the axis to turn about.")
            .length(3)
            .per_sample()},
       infer_warped_volume,
       rotate_volume});
  add_with_volumes(
      registry,
      warp_schema(
          "warp_affine",
          "Applies an affine map to an image. Coordinates are x and y in pixels, from the top left "
          "corner. By default the output is as large as the input.",
          {matrix("Two rows of three, or for a volume three of four.").length(6, 12), inverse_map,
           size(3)}),
      Registry::running(warp_by_matrix), {{}, infer_warped_volume, warp_volume_by_matrix});
  registry.add_function(
      warp_schema("warp_perspective",
                  "Applies a projective map to an image, in the coordinates of `warp_affine`.",
                  {matrix("Three rows of three.").length(9), inverse_map, size(0), origin}),
      warp_by_matrix);

  Schema remapping = warp_schema(
      "remap",
      "Takes each pixel from the place in an image that two more inputs give, as x and as y.",
      {origin});
  remapping.min_inputs = 3;
  remapping.tolerance = "OpenCV, within 1 with the border `blend`";
  registry.add_function(with_output(infer_remap, remapping), remap);
}

}  // namespace headrace

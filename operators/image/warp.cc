#include "operators/image/warp.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "operators/families.h"
#include "operators/image/image_operator.h"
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

void warp_to(SampleContext& sample, Extent target, const AffineMap& map) {
  const Tensor& input = sample.input(0);
  check_image_size(target.width, target.height);
  warp(sample, input,
       sample.allocate_output(0, resized(input.shape(), target.height, target.width)), map,
       filter_name(sample.node()) == "linear", sample.numbers("fill_value"));
}

Extent size_or(const SampleContext& sample, Extent fallback) {
  if (!sample.node().has("size")) return fallback;
  const std::vector<double> size = sample.numbers("size");
  return {static_cast<std::int64_t>(size[1]), static_cast<std::int64_t>(size[0])};
}

// The size that holds all of the rotated image. Its edges are rounded outwards to the source's grid
// of pixels.
Extent rotated_extent(double degrees, Extent source) {
  const AffineMap map = rotation(degrees, source, source);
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
  const Extent target =
      size_or(sample, sample.node().flag("keep_size") ? source : rotated_extent(angle, source));
  warp_to(sample, target, rotation(angle, source, target));
}

AffineMap inverted(const AffineMap& map) {
  const auto [a, b, c, d, e, f] = map;
  const double size = a * e - b * d;
  const AffineMap inverse = {e / size,  -b / size, (b * f - e * c) / size,
                             -d / size, a / size,  (d * c - a * f) / size};
  if (!std::ranges::all_of(inverse, [](double entry) { return std::abs(entry) <= kLargestEntry; }))
    throw SampleError("argument 'matrix' has no inverse");
  return inverse;
}

void warp_affine(SampleContext& sample) {
  AffineMap map{};
  std::ranges::copy(sample.numbers("matrix"), map.begin());
  warp_to(sample, size_or(sample, extent_of(sample.input(0).shape())),
          sample.node().flag("inverse_map") ? map : inverted(map));
}

TensorSpec infer_warp(const BoundNode& node) {
  TensorSpec image = resampled(node, interleaved_image(node));
  if (filter_name(node) == "linear") expect_pixel_type(node);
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
      {arg::integers("size", "The output's height and width.")
           .length(2)
           .within(1, limits::kImageSide)
           .per_sample(),
       arg::text(
           "interp_type",
           "The filter. A mask takes nearest, unless this is given in a call on that mask alone.",
           "linear")
           .one_of({"nearest", "linear"}),
       arg::reals("fill_value", "Outside the input, for all channels or for each.", 0)
           .per_sample()});
  return with_output(
      infer_warp,
      {.name = name,
       .doc = doc,
       .tolerance = "Pillow, within 1 if linear; nearest picks the same pixels, but for ties",
       .arguments = std::move(arguments),
       .supports_gpu = true,
       .treatment = Treatment::states,
       .takes_image = always});
}

}  // namespace

AffineMap rotation(double degrees, Extent source, Extent target) {
  const double angle = -std::fmod(degrees, 360) * std::numbers::pi / 180;
  // Rounding to 15 digits makes the sine and the cosine of a right angle exact.
  const auto tidy = [](double value) { return std::round(value * 1e15) / 1e15; };
  const double cos = tidy(std::cos(angle));
  const double sin = tidy(std::sin(angle));
  const auto half = [](std::int64_t side) { return static_cast<double>(side) / 2; };
  const double x = half(target.width);
  const double y = half(target.height);
  return {cos,  sin, half(source.width) - cos * x - sin * y,
          -sin, cos, half(source.height) + sin * x - cos * y};
}

void warp(SampleContext& sample, const Tensor& from, const Tensor& to, const AffineMap& map,
          bool is_linear, const std::vector<double>& fill) {
  const Extent source = extent_of(from.shape());
  const Extent target = extent_of(to.shape());
  const sweeps::WarpGeometry geometry{map, source.width, source.height, target.width,
                                      source.channels};
  Sweep sweep{sweeps::WarpNearest{geometry}, target.height, target.width};
  if (is_linear) sweep.task = sweeps::WarpLinear{geometry};
  const Tensor outside = numbers_as(is_linear ? DType::float32 : to.dtype(),
                                    one_each(fill, source.channels, "fill_value", "channels"));
  submit(sample, sweep, from, to, outside.bytes());
}

void add_warp_operators(Registry& registry) {
  registry.add_function(
      warp_schema("rotate",
                  "Turns an image about its centre. By default the output grows to hold all of it.",
                  {arg::real("angle", "Degrees, counterclockwise.").required().per_sample(),
                   arg::flag("keep_size", "The output is as large as the input.")}),
      rotate);
  registry.add_function(
      warp_schema(
          "warp_affine",
          "Applies an affine map to an image. Coordinates are x and y in pixels, from the top left "
          "corner. By default the output is as large as the input.",
          {arg::reals("matrix", "Two rows of three.")
               .length(6)
               .within(-kLargestEntry, kLargestEntry)
               .required()
               .per_sample(),
           arg::flag("inverse_map", "The matrix leads from the output to the input.", true)}),
      warp_affine);
}

}  // namespace headrace

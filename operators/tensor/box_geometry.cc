// Operators that take points and boxes through the maps of warps.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "operators/families.h"
#include "operators/image/warp.h"

namespace headrace {
namespace {

void transform_points(SampleContext& sample) {
  const BoundNode& node = sample.node();
  const Tensor& points = sample.input(0);
  const std::int64_t size = points.shape()[points.shape().rank() - 1];
  if (size < 1 || size > limits::kRank)
    throw SampleError(
        fmt::format("a point must have 1 to {} coordinates, not {}", limits::kRank, size));
  const bool is_joined = node.has("MT");
  const std::int64_t stride = is_joined ? size + 1 : size;
  const char* name = is_joined ? "MT" : "M";
  const std::vector<double> given = sample.numbers(name);
  Shape shape = points.shape();
  std::int64_t& rows = shape[shape.rank() - 1];
  if (given.size() > 1) rows = std::max<std::int64_t>(1, std::ssize(given) / stride);
  const std::vector<double> matrix = one_each(given, rows * stride, name, "entries");
  const std::vector<double> shift = one_each(sample.numbers("T"), rows, "T", "coordinates");
  if (!node.outputs[0].shape.admits(shape))
    throw SampleError(fmt::format("argument '{}' must have {} rows, not {}", name, size, rows));
  const std::span<float> output = sample.allocate_output(0, shape).mutable_values<float>();
  for (std::int64_t index = 0; index < std::ssize(output); ++index) {
    const std::int64_t row = index % rows;
    double sum = is_joined && given.size() > 1 ? matrix[row * stride + size] : shift[row];
    for (std::int64_t column = 0; column < size; ++column) {
      if (given.size() > 1 || column == row)
        sum += matrix[row * stride + column] * points.number(index / rows * size + column);
    }
    output[index] = static_cast<float>(sum);
  }
}

TensorSpec infer_points(const BoundNode& node) {
  node.exclude_each_other({"MT", "M"});
  node.exclude_each_other({"MT", "T"});
  expect_input(node, 0, node.inputs[0].shape.rank() > 0, "coordinates along the last axis");
  Shape shape = node.inputs[0].shape;
  std::int64_t& size = shape[shape.rank() - 1];
  const std::int64_t entries = node.length_of(node.has("MT") ? "MT" : "M");
  if (entries > 1 && size > 0)
    size = std::max<std::int64_t>(1, entries / (node.has("MT") ? size + 1 : size));
  return {DType::float32, shape, node.inputs[0].layout};
}

void flip_points(SampleContext& sample) {
  const Tensor& points = sample.input(0);
  const std::int64_t size = points.shape()[points.shape().rank() - 1];
  const std::string axes = sample.node().has("layout") ? sample.node().text("layout")
                                                       : std::string("xyz").substr(0, size);
  if (std::ssize(axes) != size)
    throw SampleError(fmt::format("its points have {} coordinates, and not '{}'", size, axes));
  const std::span<float> output = sample.allocate_output(0, points.shape()).mutable_values<float>();
  for (std::int64_t axis = 0; axis < size; ++axis) {
    const bool flips = sample.number(std::string("flip_") + axes[axis]) != 0;
    const auto twice = static_cast<float>(2 * sample.number(std::string("center_") + axes[axis]));
    for (std::int64_t index = axis; index < std::ssize(output); index += size)
      output[index] = flips ? twice - points.values<float>()[index] : points.values<float>()[index];
  }
}

TensorSpec infer_flipped_points(const BoundNode& node) {
  expect_input(node, 0, node.inputs[0].dtype == DType::float32 && node.inputs[0].shape.rank() > 0,
               "float32 coordinates along the last axis");
  if (node.has("layout") && node.text("layout").find_first_not_of("xyz") != std::string::npos)
    throw GraphError("argument 'layout' is made of x, y and z");
  return node.inputs[0];
}

using Edges = std::array<double, 4>;  // Left, top, right and bottom.

Edges edges_of(const Tensor& boxes, std::int64_t row) {
  if (boxes.shape()[1] != 4)
    throw SampleError("needs boxes of 4 numbers, but has shape " + to_string(boxes.shape()));
  return {boxes.number(4 * row), boxes.number(4 * row + 1), boxes.number(4 * row + 2),
          boxes.number(4 * row + 3)};
}

// The least box that holds the four corners, once they are mapped.
Edges hull_after(const PlaneMap& map, const Edges& box) {
  Edges hull = {INFINITY, INFINITY, -INFINITY, -INFINITY};
  for (const double x : {box[0], box[2]}) {
    for (const double y : {box[1], box[3]}) {
      for (std::size_t axis = 0; axis < 2; ++axis) {
        const double place = (map[3 * axis] * x + map[3 * axis + 1] * y + map[3 * axis + 2]) /
                             (map[6] * x + map[7] * y + map[8]);
        hull[axis] = std::min(hull[axis], place);
        hull[axis + 2] = std::max(hull[axis + 2], place);
      }
    }
  }
  return hull;
}

Edges cut_to(Edges box, double width, double height) {
  for (int edge = 0; edge < 4; ++edge)
    box[edge] = std::clamp(box[edge], 0.0, edge % 2 == 0 ? width : height);
  return box;
}

void expect_float_boxes(const BoundNode& node, Meaning meaning) {
  const TensorSpec& boxes = node.inputs[0];
  expect_input(node, 0, boxes.dtype == DType::float32 && boxes.shape.rank() == 2,
               "boxes, float32[?, 4]");
  if (is_boxes(boxes.meaning) && boxes.meaning != meaning)
    throw GraphError(fmt::format("takes its input for {}, but it is {}", name_of(meaning),
                                 name_of(boxes.meaning)));
}

void warp_boxes(SampleContext& sample) {
  const Tensor& boxes = sample.input(0);
  const PlaneMap given = plane_map(sample.numbers("matrix"));
  const PlaneMap map = sample.node().flag("inverse_map") ? inverted(given) : given;
  const std::vector<double> size = sample.numbers("size");
  float* next = sample.allocate_output(0, {boxes.shape()[0], 4}).mutable_values<float>().data();
  for (std::int64_t row = 0; row < boxes.shape()[0]; ++row)
    next = std::ranges::copy(cut_to(hull_after(map, edges_of(boxes, row)), size[1], size[0]), next)
               .out;
}

Meaning rotated_boxes_meaning(const BoundNode& node) {
  return boxes_meaning(node.text("bbox_layout") == "xyxy", node.flag("bbox_normalized"));
}

// The box after the turn, in pixels. `mode` says how far it grows towards the hull of its corners.
Edges rotated_box(const Edges& box, const PlaneMap& map, const std::string& mode) {
  Edges hull = hull_after(map, box);
  const double kept = mode == "expand" ? 0 : (mode == "fixed" ? 1 : 0.5);
  const int is_on_its_side = std::abs(map[1]) > std::abs(map[0]) ? 1 : 0;
  for (int axis = 0; axis < 2; ++axis) {
    const int old = axis ^ is_on_its_side;
    const double excess = (hull[axis + 2] - hull[axis] - (box[old + 2] - box[old])) * kept / 2;
    hull[axis] += excess;
    hull[axis + 2] -= excess;
  }
  return hull;
}

void rotate_boxes(SampleContext& sample) {
  const BoundNode& node = sample.node();
  const Tensor& boxes = sample.input(0);
  const double angle = sample.number("angle");
  const std::vector<std::int64_t> shape = extents_given(sample, "input_shape");
  const std::vector<std::int64_t> size = extents_given(sample, "size");
  if (shape.size() < 2) throw SampleError("argument 'input_shape' needs a height and a width");
  const Extent source{shape[1], shape[0]};
  const Extent target = !size.empty()
                            ? Extent{size[1], size[0]}
                            : (node.flag("keep_size") ? source : tight_canvas(angle, source));
  const PlaneMap map = inverted(rotation(angle, source, target));
  const Meaning format = rotated_boxes_meaning(node);
  const auto unit = [&](Extent image, int edge) {
    return is_ratio(format) ? static_cast<double>(edge % 2 == 0 ? image.width : image.height) : 1;
  };
  const auto area = [](const Edges& box) { return (box[2] - box[0]) * (box[3] - box[1]); };

  std::vector<float> numbers;
  std::vector<std::int64_t> kept;
  for (std::int64_t row = 0; row < boxes.shape()[0]; ++row) {
    Edges box = edges_of(boxes, row);
    for (int edge = 0; edge < 4; ++edge)
      box[edge] =
          box[edge] * unit(source, edge) + (edge >= 2 && !is_ltrb(format) ? box[edge - 2] : 0);
    const Edges whole = rotated_box(box, map, node.text("mode"));
    box = cut_to(whole, static_cast<double>(target.width), static_cast<double>(target.height));
    if (area(box) < node.real("remove_threshold") * area(whole)) continue;
    kept.push_back(row);
    for (int edge = 0; edge < 4; ++edge)
      numbers.push_back(static_cast<float>(
          (box[edge] - (edge >= 2 && !is_ltrb(format) ? box[edge - 2] : 0)) / unit(target, edge)));
  }
  sample.set_output<float>(0, {std::ssize(kept), 4}, numbers);

  const Tensor& labels = sample.input(1);
  Shape rows = labels.shape();
  if (rows[0] != boxes.shape()[0])
    throw SampleError(fmt::format("has {} boxes but {} labels", boxes.shape()[0], rows[0]));
  rows[0] = std::ssize(kept);
  auto next = sample.allocate_output(1, rows).mutable_bytes().begin();
  for (const std::int64_t row : kept) next = std::ranges::copy(labels.slice(row).bytes(), next).out;
}

std::vector<TensorSpec> infer_rotated_boxes(const BoundNode& node) {
  expect_float_boxes(node, rotated_boxes_meaning(node));
  TensorSpec labels = node.inputs[1];
  expect_input(node, 1, labels.shape.rank() > 0, "a label per box");
  labels.shape[0] = kVaries;
  labels.meaning = Meaning::per_object;
  return {{.dtype = DType::float32, .shape = {kVaries, 4}, .meaning = rotated_boxes_meaning(node)},
          labels};
}

}  // namespace

void add_box_geometry_operators(Registry& registry) {
  registry.add_function(
      with_output(
          infer_points,
          {.name = "coord_transform",
           .doc = "Computes `M * point + T` in float32, for points along the last axis. With `MT`, "
                  "points follow a `warp_affine` that has the same `matrix` and no `inverse_map`.",
           .tolerance = "NumPy, within 1e-6 of the result",
           .arguments = {arg::reals("M", "A row for each coordinate of the output, or one factor.",
                                    1)
                             .per_sample(),
                         arg::reals("T", "For all coordinates or for each.", 0).per_sample(),
                         arg::reals("MT", "Both, with T as the last column.").per_sample()}}),
      transform_points);

  std::vector<ArgumentSpec> mirrors = {
      arg::text("layout", "The order of the coordinates; by default x, xy or xyz.")};
  for (const std::string axis : {"x", "y", "z"}) {
    mirrors.push_back(
        arg::flag("flip_" + axis, "Mirrors that coordinate.", axis == "x").per_sample());
    mirrors.push_back(arg::real("center_" + axis, "The value that stays.", 0.5).per_sample());
  }
  registry.add_function(
      with_output(infer_flipped_points, {.name = "coord_flip",
                                         .doc = "Mirrors points, which lie along the last axis.",
                                         .tolerance = "DALI, exactly",
                                         .arguments = mirrors,
                                         .light = true}),
      flip_points);

  const auto size = [](const char* doc) {
    return arg::integers("size", doc).length(2).within(1, limits::kImageSide).per_sample();
  };
  registry.add_function(
      with_output(
          [](const BoundNode& node) {
            expect_float_boxes(node, Meaning::boxes_ltrb);
            return TensorSpec{.dtype = DType::float32,
                              .shape = {node.inputs[0].shape[0], 4},
                              .meaning = Meaning::boxes_ltrb};
          },
          {.name = "bb_warp",
           .doc = "Takes boxes through a `warp_affine` or a `warp_perspective`. They are left, "
                  "top, right and bottom in pixels. Each becomes the least box around its corners, "
                  "cut to the output.",
           .tolerance = "torchvision, within 1e-3 of a pixel",
           .arguments = {arg::reals("matrix", "Two or three rows of three.")
                             .within(-1e7, 1e7)
                             .required()
                             .per_sample(),
                         arg::flag("inverse_map", "The matrix leads from the output to the input.",
                                   true),
                         size("The output's height and width.").required()},
           .light = true,
           .treatment = Treatment::states}),
      warp_boxes);
  registry.add_function(
      {.name = "bbox_rotate",
       .doc = "Takes boxes and their labels through a `rotate` with `tight_canvas`.",
       .tolerance = "DALI, within 1e-5",
       .min_inputs = 2,
       .max_inputs = 2,
       .outputs = {"boxes", "labels"},
       .arguments = {arg::real("angle", "Degrees, counterclockwise.").required().per_sample(),
                     arg::integers("input_shape", "The image's, from its height on.")
                         .within(1, limits::kImageSide)
                         .required()
                         .per_sample(),
                     arg::flag("keep_size", "As for `rotate`."), size("Likewise."),
                     arg::text("bbox_layout",
                               "Boxes end in right and bottom, or in width and height.", "xyxy")
                         .one_of({"xyxy", "xywh"}),
                     arg::flag("bbox_normalized", "They are shares of the image's size.", true),
                     arg::text(
                         "mode",
                         "A box grows to hold its corners, keeps its size, or does half of each.",
                         "expand")
                         .one_of({"expand", "fixed", "halfway"}),
                     arg::real("remove_threshold",
                               "A box stays if this share of it is in the output.", 0.1)
                         .within(0, 1)},
       .light = true,
       .treatment = Treatment::states,
       .infer = infer_rotated_boxes},
      rotate_boxes);
}

}  // namespace headrace

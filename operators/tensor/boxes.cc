// Operators on boxes. Boxes are float32[?, 4], as shares of their image's size, so that
// a resize leaves them as they are.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "operators/families.h"
#include "operators/tensor/paste.h"

namespace headrace {
namespace {

using Box = std::array<float, 4>;  // Left, top, right and bottom.

void expect_boxes(const BoundNode& node) {
  const TensorSpec& boxes = node.inputs[0];
  expect_input(node, 0,
               boxes.dtype == DType::float32 && boxes.shape.rank() == 2 &&
                   (boxes.shape[1] == 4 || boxes.shape[1] == kVaries),
               "boxes, float32[?, 4]");
  const bool is_known = is_boxes(boxes.meaning);
  if (is_known && !is_ratio(boxes.meaning)) {
    throw GraphError(
        "needs boxes as shares of the image's size, but its input is in pixels; read them with "
        "`ratio`");
  }
  if (is_known && node.has("ltrb") && node.flag("ltrb") != is_ltrb(boxes.meaning)) {
    throw GraphError(fmt::format("argument 'ltrb' is {}, but its input is {}; leave 'ltrb' out",
                                 node.flag("ltrb"), name_of(boxes.meaning)));
  }
  if (!is_known && boxes.meaning != Meaning::none && !node.has("ltrb"))
    throw GraphError("an earlier operator may have changed the format of its boxes; give 'ltrb'");
}

bool takes_ltrb(const BoundNode& node) {
  const Meaning meaning = node.inputs[0].meaning;
  return is_boxes(meaning) ? is_ltrb(meaning) : node.flag("ltrb");
}

TensorSpec boxes_spec(const BoundNode& node, std::int64_t count) {
  return {.dtype = DType::float32,
          .shape = {count, 4},
          .meaning = boxes_meaning(takes_ltrb(node), true)};
}

std::vector<Box> read_boxes(const SampleContext& sample) {
  constexpr float kSlack = 0.5;  // Annotations often reach a little outside.
  const Tensor& input = sample.input(0);
  if (input.shape()[1] != 4)
    throw SampleError("needs boxes of 4 numbers, but has shape " + to_string(input.shape()));
  std::vector<Box> boxes(input.shape()[0]);
  const float* next = input.values<float>().data();
  for (Box& box : boxes) {
    for (float& number : box) number = *next++;
    if (!std::ranges::all_of(
            box, [](float number) { return number >= -kSlack && number <= 1 + kSlack; }))
      throw SampleError(
          fmt::format("the box [{}] is not in shares of the image's size; read boxes with `ratio`",
                      fmt::join(box, ", ")));
    if (!takes_ltrb(sample.node())) box = {box[0], box[1], box[0] + box[2], box[1] + box[3]};
    if (box[2] < box[0] || box[3] < box[1])
      throw SampleError(fmt::format("the box [{}] ends before it starts; check argument 'ltrb'",
                                    fmt::join(box, ", ")));
  }
  return boxes;
}

void write_boxes(SampleContext& sample, int output, const std::vector<Box>& boxes) {
  float* next =
      sample.allocate_output(output, {std::ssize(boxes), 4}).mutable_values<float>().data();
  for (Box box : boxes) {
    if (!takes_ltrb(sample.node())) box = {box[0], box[1], box[2] - box[0], box[3] - box[1]};
    next = std::ranges::copy(box, next).out;
  }
}

void flip_boxes(SampleContext& sample) {
  std::vector<Box> boxes = read_boxes(sample);
  for (int axis = 0; axis < 2; ++axis) {
    if (sample.number(axis == 0 ? "horizontal" : "vertical") == 0) continue;
    for (Box& box : boxes) box[axis] = 1 - std::exchange(box[axis + 2], 1 - box[axis]);
  }
  write_boxes(sample, 0, boxes);
}

void paste_boxes(SampleContext& sample) {
  std::vector<Box> boxes = read_boxes(sample);
  const double ratio = sample.number("ratio");
  const std::array shift = {sample.number("paste_x") * (ratio - 1),
                            sample.number("paste_y") * (ratio - 1)};
  for (Box& box : boxes) {
    for (int edge = 0; edge < 4; ++edge)
      box[edge] = static_cast<float>((box[edge] + shift[edge % 2]) / ratio);
  }
  write_boxes(sample, 0, boxes);
}

bool holds_centre(const Box& window, const Box& box) {
  const float x = (box[0] + box[2]) / 2;
  const float y = (box[1] + box[3]) / 2;
  return x >= window[0] && x < window[2] && y >= window[1] && y < window[3];
}

float area(const Box& box) {
  return std::max(box[2] - box[0], 0.0F) * std::max(box[3] - box[1], 0.0F);
}

float shared_area(const Box& one, const Box& other) {
  return area({std::max(one[0], other[0]), std::max(one[1], other[1]), std::min(one[2], other[2]),
               std::min(one[3], other[3])});
}

bool keeps(const BoundNode& node, const Box& window, const Box& box) {
  if (!node.has("bbox_prune_threshold")) return holds_centre(window, box);
  const float inside = shared_area(window, box);
  return inside > 0 && inside >= node.real("bbox_prune_threshold") * area(box);
}

// Keeps the boxes that are in the window, cuts them to it, and makes them shares of its
// size. They go to output `output`, and their labels to the next one. Returns their indices.
std::vector<std::int64_t> keep_in_window(SampleContext& sample, int output,
                                         const std::vector<Box>& boxes, const Box& window) {
  const Tensor& labels = sample.input(1);
  if (labels.shape()[0] != std::ssize(boxes))
    throw SampleError(fmt::format("has {} boxes but {} labels", boxes.size(), labels.shape()[0]));
  std::vector<Box> kept;
  std::vector<std::int64_t> indices;
  for (std::int64_t index = 0; index < std::ssize(boxes); ++index) {
    if (window != Box{0, 0, 1, 1} && !keeps(sample.node(), window, boxes[index])) continue;
    indices.push_back(index);
    Box& box = kept.emplace_back(boxes[index]);
    for (int edge = 0; edge < 4; ++edge)
      box[edge] = std::clamp(
          (box[edge] - window[edge % 2]) / (window[edge % 2 + 2] - window[edge % 2]), 0.0F, 1.0F);
  }
  write_boxes(sample, output, kept);
  Shape shape = labels.shape();
  shape[0] = std::ssize(kept);
  auto next = sample.allocate_output(output + 1, shape).mutable_bytes().begin();
  for (const std::int64_t index : indices)
    next = std::ranges::copy(labels.slice(index).bytes(), next).out;
  return indices;
}

std::vector<TensorSpec> infer_kept(const BoundNode& node) {
  expect_boxes(node);
  TensorSpec labels = node.inputs[1];
  expect_input(node, 1, labels.shape.rank() > 0, "a label per box");
  labels.shape[0] = kVaries;
  labels.meaning = Meaning::per_object;
  return {boxes_spec(node, kVaries), labels};
}

void crop_boxes(SampleContext& sample) {
  const std::vector<double> start = sample.numbers("rel_start");
  const std::vector<double> size = sample.numbers("rel_shape");
  const Box window = {static_cast<float>(start[0]), static_cast<float>(start[1]),
                      static_cast<float>(start[0] + size[0]),
                      static_cast<float>(start[1] + size[1])};
  keep_in_window(sample, 0, read_boxes(sample), window);
}

// Returns nothing if the drawn size does not fit the image or the range of aspect ratios.
std::optional<Box> draw_window(RandomStream& random, const std::vector<double>& scaling,
                               const std::vector<double>& aspect) {
  const double width = random.uniform(scaling[0], scaling[1]);
  const double height =
      aspect[0] == aspect[1] ? width / aspect[0] : random.uniform(scaling[0], scaling[1]);
  if (height > 1 ||
      (aspect[0] < aspect[1] && (width < aspect[0] * height || width > aspect[1] * height)))
    return std::nullopt;
  const double left = random.uniform(0, 1 - width);
  const double top = random.uniform(0, 1 - height);
  return Box{static_cast<float>(left), static_cast<float>(top), static_cast<float>(left + width),
             static_cast<float>(top + height)};
}

// The place of a window of `crop_shape` is a whole pixel. A larger one than the image holds it.
Box draw_fixed_window(RandomStream& random, const SampleContext& sample) {
  Box window{};
  for (int axis = 0; axis < 2; ++axis) {
    const double size = sample.numbers("crop_shape")[axis];
    const double whole = sample.numbers("input_shape")[axis];
    const auto drawn =
        static_cast<double>(random.below(static_cast<std::int64_t>(std::abs(whole - size)) + 1));
    const double begin = size > whole ? -drawn : drawn;
    window[axis] = static_cast<float>(begin / whole);
    window[axis + 2] = static_cast<float>((begin + size) / whole);
  }
  return window;
}

std::vector<double> aspect_in_shares(const SampleContext& sample) {
  std::vector<double> aspect = sample.node().list<double>("aspect_ratio");
  if (!sample.node().has("input_shape")) return aspect;
  const std::vector<double> sides = sample.numbers("input_shape");
  for (double& ratio : aspect) ratio *= sides[1] / sides[0];
  return aspect;
}

Box choose_box_window(const SampleContext& sample, const std::vector<Box>& boxes) {
  constexpr int kRounds = 100;
  const BoundNode& node = sample.node();
  const std::vector<double> thresholds = node.list<double>("thresholds");
  const std::vector<double> scaling = node.list<double>("scaling");
  const std::vector<double> aspect = aspect_in_shares(sample);
  const bool is_iou = node.text("threshold_type") == "iou";
  const bool needs_all = node.flag("all_boxes_above_threshold");
  RandomStream random = sample.random();
  for (int round = 0; round < kRounds; ++round) {
    const std::int64_t option =
        random.below(std::ssize(thresholds) + (node.flag("allow_no_crop") ? 1 : 0));
    if (option == std::ssize(thresholds)) break;
    for (std::int64_t attempt = node.integer("num_attempts"); attempt > 0; --attempt) {
      const std::optional<Box> drawn = node.has("crop_shape")
                                           ? draw_fixed_window(random, sample)
                                           : draw_window(random, scaling, aspect);
      if (!drawn) continue;
      const Box& window = *drawn;
      const auto overlaps = [&](const Box& box) {
        const float both = shared_area(box, window);
        return both >= thresholds[option] * (is_iou ? area(box) + area(window) - both : area(box));
      };
      if (boxes.empty()) return window;
      if (!(needs_all ? std::ranges::all_of(boxes, overlaps)
                      : std::ranges::any_of(boxes, overlaps)))
        continue;
      if (std::ranges::any_of(boxes, [&](const Box& box) { return keeps(node, window, box); }))
        return window;
    }
  }
  return {0, 0, 1, 1};
}

void crop_at_random(SampleContext& sample) {
  const std::vector<Box> boxes = read_boxes(sample);
  const Box window = choose_box_window(sample, boxes);
  sample.set_output<float>(0, {2}, std::array{window[0], window[1]});
  sample.set_output<float>(1, {2}, std::array{window[2] - window[0], window[3] - window[1]});
  const std::vector<std::int64_t> kept = keep_in_window(sample, 2, boxes, window);
  if (sample.node().flag("output_bbox_indices"))
    std::ranges::copy(
        kept, sample.allocate_output(4, {std::ssize(kept)}).mutable_values<std::int32_t>().begin());
}

std::vector<TensorSpec> infer_random_crop(const BoundNode& node) {
  for (const char* name : {"scaling", "aspect_ratio"}) {
    if (!std::ranges::is_sorted(node.list<double>(name)))
      throw GraphError(fmt::format("argument '{}' must rise", name));
  }
  if (node.list<double>("thresholds").empty()) throw GraphError("argument 'thresholds' is empty");
  std::vector<TensorSpec> outputs = infer_kept(node);
  outputs.insert(outputs.begin(), 2, {DType::float32, {2}});
  if (node.flag("output_bbox_indices"))
    outputs.push_back({.dtype = DType::int32, .shape = {kVaries}, .meaning = Meaning::per_object});
  if (node.has("crop_shape") && !node.has("input_shape"))
    throw GraphError("'crop_shape' needs 'input_shape'");
  return outputs;
}

TensorSpec infer_flip(const BoundNode& node) {
  expect_boxes(node);
  TensorSpec boxes = boxes_spec(node, node.inputs[0].shape[0]);
  if (node.inputs[0].meaning == Meaning::padded_objects) boxes.meaning = Meaning::padded_objects;
  return boxes;
}

}  // namespace

void add_box_operators(Registry& registry) {
  const auto ltrb = [](bool fallback) {
    return arg::flag("ltrb",
                     "Boxes end in right and bottom, not in width and height. It is needed only if "
                     "their edge does not tell.",
                     fallback);
  };
  const ArgumentSpec prune_threshold =
      arg::real("bbox_prune_threshold",
                "A box stays if this share of it is in the window, wherever its centre is.")
          .within(0, 1);
  registry.add_function(with_output(infer_flip, {.name = "bbox_paste",
                                                 .doc = "Moves boxes as `paste` moves their image.",
                                                 .tolerance = "DALI, within 1e-6",
                                                 .arguments = paste_arguments({ltrb(false)}),
                                                 .light = true,
                                                 .treatment = Treatment::states}),
                        paste_boxes);
  registry.add_function(
      with_output(
          infer_flip,
          {.name = "bb_flip",
           .doc = "Mirrors boxes as `flip` mirrors their image. Boxes are shares of the image's "
                  "size, so a resize leaves them as they are.",
           .tolerance = "NumPy, within 1e-6",
           .arguments = {arg::flag("horizontal", "Swaps left and right.", true).per_sample(),
                         arg::flag("vertical", "Swaps top and bottom.").per_sample(), ltrb(false)},
           .light = true,
           .treatment = Treatment::states}),
      flip_boxes);
  registry.add_function(
      {.name = "bb_crop",
       .doc = "Takes boxes and labels through a `slice` of their image. A box stays if its centre "
              "is in the window, and is cut to it.",
       .tolerance = "NumPy, within 1e-6",
       .min_inputs = 2,
       .max_inputs = 2,
       .outputs = {"boxes", "labels"},
       .arguments = {arg::reals("rel_start", "The window's left and top, as shares of the image.")
                         .length(2)
                         .within(-1000, 1)
                         .required()
                         .per_sample(),
                     arg::reals("rel_shape", "Its width and height.")
                         .length(2)
                         .within(1e-3, 1000)
                         .required()
                         .per_sample(),
                     prune_threshold, ltrb(true)},
       .light = true,
       .treatment = Treatment::states,
       .infer = infer_kept},
      crop_boxes);
  registry.add_function(
      {.name = "random_bbox_crop",
       .doc =
           "Chooses a window that suits some boxes, as SSD does, and applies `bb_crop` to them and "
           "their labels. Give `anchor` and `shape` to `slice`. It draws a threshold, tries "
           "windows that keep a box, and draws again; after 100 rounds it keeps the whole image.",
       .tolerance = "NumPy, within 1e-6 for the window that it chose",
       .min_inputs = 2,
       .max_inputs = 2,
       .outputs = {"anchor", "shape", "boxes", "labels", "indices"},
       .name_outputs =
           [](const Schema& schema, const Vertex& vertex) {
             const bool has_indices = schema.value_in(vertex, "output_bbox_indices").get<bool>();
             return std::vector(schema.outputs.begin(),
                                schema.outputs.end() - (has_indices ? 0 : 1));
           },
       .arguments =
           {arg::reals("thresholds", "The least overlaps to draw from.", 0).within(0, 1),
            arg::text("threshold_type",
                      "The shared area counts against the union, or against the box.", "iou")
                .one_of({"iou", "overlap"}),
            arg::flag("all_boxes_above_threshold", "All boxes must overlap so much, not only one.",
                      true),
            arg::flag("allow_no_crop",
                      "Keeping the whole image is drawn as often as each threshold.", true),
            arg::reals("scaling", "The range of the window's sides, as shares of the image's.", 1)
                .length(2)
                .within(1e-3, 1),
            arg::reals("aspect_ratio", "The range of the one share over the other.", 1)
                .length(2)
                .within(1e-3, 1e3),
            arg::integer("num_attempts", "Windows to try per round.", 1).within(1, 1000),
            arg::integers("crop_shape",
                          "The window's width and height in pixels, in place of `scaling` and "
                          "`aspect_ratio`.")
                .length(2)
                .within(1, limits::kImageSide)
                .per_sample(),
            arg::integers("input_shape", "The image's. `aspect_ratio` then counts in pixels.")
                .length(2)
                .within(1, limits::kImageSide)
                .per_sample(),
            arg::flag("output_bbox_indices", "Also gives the numbers of the boxes that stay."),
            prune_threshold, ltrb(true)},
       .random = true,
       .treatment = Treatment::states,
       .infer = infer_random_crop},
      crop_at_random);
}

}  // namespace headrace

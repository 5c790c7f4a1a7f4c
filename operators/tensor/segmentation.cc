// Operators that find places in masks of any rank, for crops that favour the foreground.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "kernels/image/blobs.h"
#include "operators/families.h"

namespace headrace {
namespace {

// The blobs that are large enough, by the class that is drawn first.
std::map<std::int64_t, std::vector<Blob>> candidates_in(const SampleContext& sample) {
  const BoundNode& node = sample.node();
  const int rank = sample.input(0).shape().rank();
  const std::vector<double> least =
      one_each(sample.numbers("threshold"), rank, "threshold", "axes");
  const std::vector<std::int64_t> classes = extents_given(sample, "classes");
  const bool wants_zero = !node.has("background") && std::ranges::count(classes, 0) > 0;
  std::map<std::int64_t, std::vector<Blob>> by_class;
  for (const Blob& blob : find_blobs(sample.input(0), wants_zero ? std::ranges::min(classes) - 1
                                                                 : sample.integer("background"))) {
    const auto is_long = [&](int axis) {
      return static_cast<double>(blob.end[axis] - blob.begin[axis]) >= least[axis];
    };
    if (std::ranges::all_of(all_axes(rank), is_long))
      by_class[node.flag("ignore_class") ? 0 : blob.label].push_back(blob);
  }
  return by_class;
}

std::optional<Blob> draw_blob(const SampleContext& sample, RandomStream& random) {
  const BoundNode& node = sample.node();
  std::map<std::int64_t, std::vector<Blob>> by_class = candidates_in(sample);
  std::vector<std::int64_t> classes = extents_given(sample, "classes");
  std::vector<double> weights =
      node.has("class_weights") ? sample.numbers("class_weights") : std::vector{1.0};
  if (!node.has("classes") && node.has("class_weights")) {
    for (std::int64_t label = 1; classes.size() < weights.size(); ++label) {
      if (label != sample.integer("background")) classes.push_back(label);
    }
  } else if (!node.has("classes")) {
    for (const auto& [label, blobs] : by_class) classes.push_back(label);
  }
  weights = one_each(weights, std::ssize(classes), "class_weights", "classes");
  for (std::size_t index = 0; index < classes.size(); ++index)
    weights[index] *= by_class.contains(classes[index]) ? 1 : 0;
  if (std::ranges::count(weights, 0.0) == std::ssize(weights)) return std::nullopt;

  std::vector<Blob>& blobs = by_class[classes[random.weighted(weights)]];
  std::ranges::stable_sort(blobs, std::greater(), [](const Blob& blob) {
    std::int64_t volume = 1;
    for (int axis = 0; axis < blob.end.rank(); ++axis) volume *= blob.end[axis] - blob.begin[axis];
    return volume;
  });
  return blobs[random.below(
      std::min(std::ssize(blobs), node.has("k_largest") ? node.integer("k_largest") : INT64_MAX))];
}

void find_object(SampleContext& sample) {
  const Shape& shape = sample.input(0).shape();
  const int rank = shape.rank();
  RandomStream random = sample.random();
  Blob blob{sample.integer("background"), Shape(std::vector<std::int64_t>(rank)), shape};
  if (random.uniform() < sample.number("foreground_prob"))
    blob = draw_blob(sample, random).value_or(blob);
  const std::string& format = sample.node().text("format");
  std::vector<std::int32_t> box(blob.begin.begin(), blob.begin.end());
  for (int axis = 0; axis < rank; ++axis)
    box.push_back(saturate_cast<std::int32_t>(blob.end[axis] -
                                              (format == "anchor_shape" ? blob.begin[axis] : 0)));
  const int parts = format == "box" ? 1 : 2;
  const std::int64_t length = std::ssize(box) / parts;
  for (int part = 0; part < parts; ++part)
    sample.set_output<std::int32_t>(part, {length}, std::span(box).subspan(part * length, length));
  if (sample.node().flag("output_class"))
    sample.set_output<std::int32_t>(parts, {}, std::array{saturate_cast<std::int32_t>(blob.label)});
}

std::vector<std::string> object_outputs(const Schema& schema, const Vertex& vertex) {
  const std::string format = schema.value_in(vertex, "format").get<std::string>();
  std::vector<std::string> names = {format.substr(0, format.find('_'))};
  if (format != "box") names.push_back(format.substr(format.find('_') + 1));
  if (schema.value_in(vertex, "output_class").get<bool>()) names.emplace_back("class");
  return names;
}

std::vector<TensorSpec> infer_object(const BoundNode& node) {
  const std::int64_t rank = node.inputs[0].shape.rank();
  expect_input(node, 0, !is_float(node.inputs[0].dtype) && rank > 0, "a mask of integers");
  if (node.flag("ignore_class") &&
      (node.has("classes") || node.has("class_weights") || node.flag("output_class")))
    throw GraphError("'ignore_class' excludes 'classes', 'class_weights' and 'output_class'");
  const int parts = node.text("format") == "box" ? 1 : 2;
  std::vector<TensorSpec> outputs(parts, {DType::int32, {2 * rank / parts}});
  if (node.flag("output_class")) outputs.push_back({DType::int32});
  return outputs;
}

void find_pixel(SampleContext& sample) {
  const Tensor& mask = sample.input(0);
  if (mask.shape().elements() == 0) throw SampleError("the mask is empty");
  RandomStream random = sample.random();
  std::int64_t chosen = random.below(mask.shape().elements());
  const bool has_value = sample.node().has("value");
  const double given = sample.number(has_value ? "value" : "threshold");
  visit_dtype(mask.dtype(), [&]<typename T>(T) {
    const auto is_foreground = [&](T value) {
      return has_value ? static_cast<double>(value) == given : static_cast<double>(value) > given;
    };
    const std::span<const T> values = mask.values<T>();
    const std::int64_t count =
        sample.number("foreground") != 0 ? std::ranges::count_if(values, is_foreground) : 0;
    if (count == 0) return;
    std::int64_t left = random.below(count);
    chosen =
        std::ranges::find_if(values, [&](T value) { return is_foreground(value) && left-- == 0; }) -
        values.begin();
  });
  const std::span<std::int64_t> place =
      sample.allocate_output(0, {mask.shape().rank()}).mutable_values<std::int64_t>();
  for (int axis = mask.shape().rank(); axis-- > 0; chosen /= mask.shape()[axis])
    place[axis] = chosen % mask.shape()[axis];
}

void crop_around_region(SampleContext& sample) {
  const BoundNode& node = sample.node();
  const std::vector<std::int64_t> sizes = extents_given(sample, "crop_shape");
  const std::int64_t rank = std::ssize(sizes);
  const auto given = [&](const char* name, std::int64_t axis) {
    return static_cast<std::int64_t>(one_each(sample.numbers(name), rank, name, "axes")[axis]);
  };
  if (sample.input_count() > 0 && sample.input(0).shape().rank() != rank)
    throw SampleError(fmt::format("argument 'crop_shape' has {} values for an input of {}", rank,
                                  to_string(sample.input(0).shape())));
  RandomStream random = sample.random();
  const std::span<std::int64_t> anchor =
      sample.allocate_output(0, {rank}).mutable_values<std::int64_t>();
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t start = given("roi_start", axis);
    const std::int64_t end =
        node.has("roi_end") ? given("roi_end", axis) : start + given("roi_shape", axis);
    if (end < start)
      throw SampleError(fmt::format("the region ends at {}, before its start at {}", end, start));
    std::int64_t low = std::min(start, end - sizes[axis]);
    std::int64_t high = std::max(start, end - sizes[axis]);
    if (sample.input_count() > 0 || node.has("in_shape")) {
      const std::int64_t extent =
          node.has("in_shape") ? given("in_shape", axis) : sample.input(0).shape()[axis];
      if (start < 0 || end > extent || sizes[axis] > extent)
        throw SampleError(
            fmt::format("along axis {}, the region from {} to {} or a window of {} does not fit an "
                        "extent of {}",
                        axis, start, end, sizes[axis], extent));
      low = std::max<std::int64_t>(low, 0);
      high = std::min(high, extent - sizes[axis]);
    }
    anchor[axis] = low + random.below(high - low + 1);
  }
}

void select_polygons(SampleContext& sample) {
  const Tensor& polygons = sample.input(1);
  const Tensor& vertices = sample.input(2);
  if (polygons.shape()[1] != 3)
    throw SampleError("needs polygons of 3 numbers, but has shape " + to_string(polygons.shape()));
  const std::span<const std::int32_t> rows = polygons.values<std::int32_t>();
  std::vector<std::int32_t> kept;
  std::vector<std::int32_t> places;
  for (std::int32_t number = 0; const std::int32_t id : sample.input(0).values<std::int32_t>()) {
    const std::size_t before = kept.size();
    for (std::size_t row = 0; row < rows.size(); row += 3) {
      if (rows[row] != id) continue;
      if (rows[row + 1] < 0 || rows[row + 1] > rows[row + 2] || rows[row + 2] > vertices.shape()[0])
        throw SampleError(fmt::format("a polygon of mask {} reaches outside the vertices", id));
      kept.insert(kept.end(), {sample.node().flag("reindex_masks") ? number : id,
                               static_cast<std::int32_t>(places.size())});
      for (std::int32_t place = rows[row + 1]; place < rows[row + 2]; ++place)
        places.push_back(place);
      kept.push_back(static_cast<std::int32_t>(places.size()));
    }
    if (kept.size() == before) throw SampleError(fmt::format("there is no polygon of mask {}", id));
    ++number;
  }
  sample.set_output<std::int32_t>(0, {std::ssize(kept) / 3, 3}, kept);
  auto next =
      sample.allocate_output(1, {std::ssize(places), vertices.shape()[1]}).mutable_bytes().begin();
  for (const std::int32_t place : places)
    next = std::ranges::copy(vertices.slice(place).bytes(), next).out;
}

std::vector<TensorSpec> infer_polygons(const BoundNode& node) {
  expect_input(node, 0, node.inputs[0].dtype == DType::int32, "the int32 numbers of masks");
  expect_input(node, 1, node.inputs[1].dtype == DType::int32 && node.inputs[1].shape.rank() == 2,
               "polygons, int32[?, 3]");
  expect_input(node, 2, node.inputs[2].shape.rank() == 2, "a row for each vertex");
  return {{.dtype = DType::int32, .shape = {kVaries, 3}, .meaning = Meaning::per_object},
          {.dtype = node.inputs[2].dtype,
           .shape = {kVaries, node.inputs[2].shape[1]},
           .meaning = Meaning::per_object}};
}

}  // namespace

void add_segmentation_operators(Registry& registry) {
  const auto list = [](const char* name, const char* doc, Value fallback = {}) {
    return arg::integers(name, doc, std::move(fallback)).within(-1e12, 1e12).per_sample();
  };
  registry.add_function(
      {.name = "segmentation.random_object_bbox",
       .doc = "Draws a class of a mask, and then one of its connected objects, and gives the box "
              "around that. If there is none, it gives the whole mask.",
       .tolerance = "DALI, in distribution",
       .min_inputs = 1,
       .max_inputs = 1,
       .outputs = {"anchor", "shape", "start", "end", "box", "class"},
       .name_outputs = object_outputs,
       .arguments = {arg::text("format", "The outputs. `box` has the start and then the end.",
                               "anchor_shape")
                         .one_of({"anchor_shape", "start_end", "box"}),
                     arg::flag("output_class", "Also gives the object's class, or the background."),
                     arg::real("foreground_prob", "The chance that it looks for an object at all.",
                               1)
                         .within(0, 1)
                         .per_sample(),
                     arg::integer("background", "The label of no object.", 0).per_sample(),
                     list("classes", "The labels to draw from; by default all others."),
                     arg::reals("class_weights", "The weight of each, or of the labels from 1 on.")
                         .within(0, 1e100)
                         .per_sample(),
                     arg::flag("ignore_class", "Draws among all objects at once."),
                     arg::integer("k_largest", "Draws only among this many of the largest boxes.")
                         .at_least(1),
                     list("threshold", "A box's least extents.", 0)},
       .random = true,
       .treatment = Treatment::states,
       .infer = infer_object},
      find_object);
  registry.add_function(
      with_output(
          [](const BoundNode& node) {
            node.exclude_each_other({"value", "threshold"});
            return TensorSpec{DType::int64, {node.inputs[0].shape.rank()}};
          },
          {.name = "segmentation.random_mask_pixel",
           .doc = "Draws the place of one element of a mask.",
           .tolerance = "DALI, in distribution",
           .arguments =
               {arg::flag("foreground", "Draws from the foreground, if there is any.").per_sample(),
                arg::real("threshold", "The foreground lies above this.", 0).per_sample(),
                arg::integer("value", "Or else it equals this.").per_sample()},
           .random = true,
           .treatment = Treatment::states}),
      find_pixel);
  registry.add_function(
      {.name = "roi_random_crop",
       .doc = "Draws the start of a window that holds as much of a region as it can. Given an "
              "input or `in_shape`, it stays within that shape.",
       .tolerance = "DALI, in distribution",
       .max_inputs = 1,
       .arguments = {list("crop_shape", "The window's extents.").within(0, 1e12).required(),
                     list("roi_start", "The region's start.").required(),
                     list("roi_end", "Its end."), list("roi_shape", "Or else its extents."),
                     list("in_shape", "The extents to stay within.")},
       .random = true,
       .light = true,
       .treatment = Treatment::states,
       .infer =
           [](const BoundNode& node) {
             if (node.has("roi_end") == node.has("roi_shape"))
               throw GraphError("needs one of 'roi_end' and 'roi_shape'");
             return std::vector<TensorSpec>{{DType::int64, {node.length_of("crop_shape")}}};
           }},
      crop_around_region);
  registry.add_function(
      {.name = "segmentation.select_masks",
       .doc = "Keeps the polygons of some objects. Its inputs are their numbers, and the "
              "`polygons` and `vertices` of `readers.coco`.",
       .tolerance = "DALI, exactly",
       .min_inputs = 3,
       .max_inputs = 3,
       .outputs = {"polygons", "vertices"},
       .arguments = {arg::flag("reindex_masks",
                               "Numbers the objects by their places in the first input.")},
       .light = true,
       .treatment = Treatment::states,
       .infer = infer_polygons},
      select_polygons);
}

}  // namespace headrace

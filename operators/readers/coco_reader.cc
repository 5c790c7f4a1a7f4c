#include <fmt/format.h>

#include <cmath>
#include <map>

#include "core/hash.h"
#include "operators/families.h"
#include "operators/image/image_view.h"
#include "operators/readers/coco_annotations.h"
#include "operators/readers/reader.h"

namespace headrace {
namespace {

using Image = CocoAnnotations::Image;
using Object = CocoAnnotations::Object;

const std::map<std::string, TensorSpec>& field_specs() {
  static const std::map<std::string, TensorSpec> specs = {
      {"data", {DType::uint8, {kVaries}}},
      {"boxes", {DType::float32, {kVaries, 4}}},
      {"labels", {DType::int32, {kVaries}}},
      {"polygons", {DType::int32, {kVaries, 3}}},
      {"vertices", {DType::float32, {kVaries, 2}}},
      {"mask", {DType::int32, {kVaries, kVaries, 1}, "HWC"}},
      {"image_id", {DType::int64, {1}}}};
  return specs;
}

// Sets the pixels whose centres lie inside, by the even-odd rule.
void fill_polygon(const CocoAnnotations::Polygon& polygon, std::int32_t label, const Image& image,
                  std::span<std::int32_t> mask) {
  const auto first_centre = [](double from, std::int64_t size) {
    return static_cast<std::int64_t>(std::clamp<double>(std::ceil(from - 0.5), 0, size));
  };
  std::vector<std::pair<std::int64_t, std::int64_t>> crossings;  // Row and column.
  for (std::size_t from = 0; from < polygon.size(); from += 2) {
    const std::size_t to = (from + 2) % polygon.size();
    const double x = polygon[from];
    const double y = polygon[from + 1];
    const auto [top, bottom] = std::minmax(polygon[from + 1], polygon[to + 1]);
    for (auto row = first_centre(top, image.height); row < first_centre(bottom, image.height);
         ++row) {
      const double share = (static_cast<double>(row) + 0.5 - y) / (polygon[to + 1] - y);
      crossings.emplace_back(row, first_centre(x + share * (polygon[to] - x), image.width));
    }
  }
  std::ranges::sort(crossings);
  for (std::size_t index = 0; index < crossings.size(); index += 2) {
    const auto [row, left] = crossings[index];
    std::ranges::fill(mask.subspan(row * image.width + left, crossings[index + 1].second - left),
                      label);
  }
}

class CocoReader final : public Reader {
 public:
  CocoReader(const BoundNode& node, const Resources& resources)
      : Reader(node, resources),
        fields_(node.list<std::string>("fields")),
        root_(storage().locate(node.text("file_root"))),
        is_ltrb_(node.flag("ltrb")),
        is_ratio_(node.flag("ratio")) {
    const std::string path = storage().locate(node.text("annotations_file"));
    const bool needs_polygons = std::ranges::any_of(fields_, [](const std::string& field) {
      return field == "polygons" || field == "vertices" || field == "mask";
    });
    CocoAnnotations all = CocoAnnotations::parse(
        storage().read_whole(path, limits::kAnnotationBytes), path, needs_polygons);
    Contents contents{.has_urls = is_url(root_)};
    const bool keeps_ids = node.flag("avoid_class_remapping");
    if (!keeps_ids) contents.class_names = {"background"};
    for (const auto& [id, name] : all.categories) {
      labels_[id] = static_cast<std::int32_t>(keeps_ids ? id : std::ssize(contents.class_names));
      if (!keeps_ids) contents.class_names.push_back(name);
    }
    const auto is_left_out = [least = node.real("size_threshold"),
                              crowds = node.flag("include_iscrowd")](const Object& object) {
      return std::min(object.box[2], object.box[3]) < least || (object.is_crowd && !crowds);
    };
    Hasher hasher;
    for (Image& image : all.images) {
      std::erase_if(image.objects, is_left_out);
      if (image.objects.empty() && node.flag("skip_empty")) {
        ++contents.ignored_entries;
        continue;
      }
      hasher.add_text(image.file_name).add_number(std::ssize(image.objects));
      for (const Object& object : image.objects)
        hasher.add_number(labels_.at(object.category_id))
            .add_bytes(std::as_bytes(std::span(object.box)));
      contents.has_urls = contents.has_urls || is_url(image.file_name);
      images_.push_back(std::move(image));
    }
    contents.count = std::ssize(images_);
    contents.fingerprint = hasher.hex();
    announce(std::move(contents));
  }

 private:
  void read(std::int64_t record, SampleContext& sample) const override {
    const Image& image = images_[record];
    const auto scaled = [&](std::span<const float> points, std::vector<float>& all) {
      for (bool is_x = false; const float value : points) {
        const auto side = static_cast<float>((is_x = !is_x) ? image.width : image.height);
        all.push_back(is_ratio_ ? value / side : value);
      }
    };
    std::vector<float> boxes;
    std::vector<float> vertices;
    std::vector<std::int32_t> labels;
    std::vector<std::int32_t> polygons;
    for (const Object& object : image.objects) {
      const auto [left, top, width, height] = object.box;
      scaled(is_ltrb_ ? std::array{left, top, left + width, top + height} : object.box, boxes);
      for (const CocoAnnotations::Polygon& polygon : object.polygons) {
        polygons.push_back(static_cast<std::int32_t>(labels.size()));
        polygons.push_back(static_cast<std::int32_t>(vertices.size() / 2));
        scaled(polygon, vertices);
        polygons.push_back(static_cast<std::int32_t>(vertices.size() / 2));
      }
      labels.push_back(labels_.at(object.category_id));
    }
    for (int output = 0; output < std::ssize(fields_); ++output) {
      const std::string& field = fields_[output];
      if (field == "data") read_file_into(record_name(record), output, sample);
      if (field == "boxes") sample.set_output<float>(output, {std::ssize(labels), 4}, boxes);
      if (field == "labels") sample.set_output<std::int32_t>(output, {std::ssize(labels)}, labels);
      if (field == "polygons")
        sample.set_output<std::int32_t>(output, {std::ssize(polygons) / 3, 3}, polygons);
      if (field == "vertices")
        sample.set_output<float>(output, {std::ssize(vertices) / 2, 2}, vertices);
      if (field == "image_id") sample.set_output<std::int64_t>(output, {1}, {&image.id, 1});
      if (field == "mask") draw_mask(image, output, sample);
    }
  }

  void draw_mask(const Image& image, int output, SampleContext& sample) const {
    check_image_size(image.width, image.height);
    const std::span<std::int32_t> mask =
        sample.allocate_output(output, {image.height, image.width, 1})
            .mutable_values<std::int32_t>();
    std::ranges::fill(mask, 0);
    for (const Object& object : image.objects) {
      for (const CocoAnnotations::Polygon& polygon : object.polygons)
        fill_polygon(polygon, labels_.at(object.category_id), image, mask);
    }
  }

  std::string record_name(std::int64_t record) const override {
    return join_location(root_, images_[record].file_name);
  }

  std::vector<std::string> fields_;
  std::string root_;
  bool is_ltrb_;
  bool is_ratio_;
  std::vector<Image> images_;
  std::map<std::int64_t, std::int32_t> labels_;  // By the category's id.
};

std::vector<TensorSpec> infer(const BoundNode& node) {
  std::vector<TensorSpec> specs;
  for (const std::string& field : node.list<std::string>("fields"))
    specs.push_back(field_specs().at(field));
  if (specs.empty()) throw GraphError("argument 'fields' is empty");
  return specs;
}

}  // namespace

void add_coco_reader(Registry& registry) {
  constexpr const char* kAdvice = "name the outputs that you need in 'fields'";
  registry.add<CocoReader>(reader_schema({
      .name = "readers.coco",
      .doc = "Reads images with their COCO annotations, in the order of their ids. Labels count "
             "the categories from 1. A row of `polygons` is an object's index and the range of its "
             "`vertices`. `mask` has the label of the last polygon around each pixel's centre, or "
             "0. Crowds have no polygons.",
      .outputs_argument = "fields",
      .arguments = {{.name = "file_root",
                     .type = ArgumentType::text,
                     .doc = "The folder of the images.",
                     .required = true,
                     .location = true},
                    {.name = "annotations_file",
                     .type = ArgumentType::text,
                     .doc = "The JSON file.",
                     .required = true,
                     .location = true},
                    {.name = "fields",
                     .type = ArgumentType::texts,
                     .doc = "The outputs.",
                     .fallback = std::vector{"data", "boxes", "labels"},
                     .choices = {"data", "boxes", "labels", "polygons", "vertices", "mask",
                                 "image_id"}},
                    arg::flag("ltrb", "Boxes end in right and bottom, not in width and height."),
                    arg::flag("ratio", "Coordinates are shares of the image's size, not pixels."),
                    arg::flag("skip_empty", "Leaves out images without objects."),
                    arg::flag("include_iscrowd", "Keeps crowds.", true),
                    arg::flag("avoid_class_remapping", "Labels are the ids of the categories."),
                    {.name = "size_threshold",
                     .doc = "Leaves out objects that are narrower or lower, in pixels.",
                     .fallback = 0.1,
                     .minimum = 0}},
      .removed_arguments = {{"polygon_masks", kAdvice},
                            {"pixelwise_masks", kAdvice},
                            {"image_ids", kAdvice}},
      .infer = infer,
  }));
}

}  // namespace headrace

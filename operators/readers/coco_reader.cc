#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <optional>

#include "core/hash.h"
#include "core/system/log.h"
#include "formats/records/coco_annotations.h"
#include "graph/passes/line_up.h"
#include "operators/families.h"
#include "operators/image/orientation.h"
#include "operators/readers/listing/left_out.h"
#include "operators/readers/reader.h"

namespace headrace {
namespace {

using Image = CocoAnnotations::Image;
using Object = CocoAnnotations::Object;

TensorSpec field_spec(const std::string& field, const BoundNode& node) {
  const auto spec = [](DType dtype, const Shape& shape, Meaning meaning, const char* layout = "") {
    return TensorSpec{.dtype = dtype, .shape = shape, .layout = layout, .meaning = meaning};
  };
  if (field == "data") return {DType::uint8, {kVaries}};
  if (field == "image_id") return {DType::int64, {1}};
  if (field == "mask") return spec(DType::int32, {kVaries, kVaries, 1}, Meaning::mask, "HWC");
  if (field == "labels") return spec(DType::int32, {kVaries}, Meaning::per_object);
  if (field == "polygons") return spec(DType::int32, {kVaries, 3}, Meaning::per_object);
  if (field == "vertices") return spec(DType::float32, {kVaries, 2}, Meaning::per_object);
  return spec(DType::float32, {kVaries, 4}, boxes_meaning(node.flag("ltrb"), node.flag("ratio")));
}

// The picture that an image's annotations were drawn on, and the turn that they take.
struct Canvas {
  Extent drawn{};
  int orientation = 1;

  Extent turned() const {
    return Turn(orientation).transposes ? Extent{drawn.height, drawn.width} : drawn;
  }
  std::array<float, 2> point(float x, float y) const {
    return Turn(orientation).point(x, y, drawn);
  }

  // Of left, top, width and height. The sides keep their bits.
  std::array<float, 4> box(std::array<float, 4> stated) const {
    auto [left, top, width, height] = stated;
    if (orientation == 1) return stated;
    const auto [x0, y0] = point(left, top);
    const auto [x1, y1] = point(left + width, top + height);
    if (Turn(orientation).transposes) std::swap(width, height);
    return {std::min(x0, x1), std::min(y0, y1), width, height};
  }
};

class CocoReader final : public Reader {
 public:
  CocoReader(const BoundNode& node, const Resources& resources)
      : Reader(node, resources),
        fields_(node.list<std::string>("fields")),
        root_(storage().locate(node.text("file_root"))),
        is_ltrb_(node.flag("ltrb")),
        is_ratio_(node.flag("ratio")),
        lines_up_(node.has(kLinesUpWith) && node.text(kLinesUpWith) != "nothing" &&
                  (gives("boxes") || gives("vertices") || gives("mask"))),
        alignment_(node, false) {
    const std::string path = storage().locate(node.text("annotations_file"));
    std::string json = read_listing(storage(), path, limits::kAnnotationBytes);
    Contents contents{.has_urls = is_url(root_)};
    if (proves_contents()) contents.proof_details = Hasher().add_text(json).hex();
    CocoAnnotations all = CocoAnnotations::parse(
        std::move(json), path, gives_polygons() || gives("mask"), [&] { cancellation().check(); });
    contents.class_names = number_classes(all, node, path);

    LeftOut left_out;
    for (const CocoAnnotations::Id& id : all.unlisted_images)
      left_out.add("annotation(s) whose image is not listed, with ids", to_string(id));
    Hasher hasher;
    for (Image& image : all.images) {
      cancellation().check();
      if (gives("image_id") && !std::holds_alternative<std::int64_t>(image.id))
        throw FileError(path, fmt::format("the id {} is not a number, which 'image_id' needs",
                                          to_string(image.id)));
      select_objects(image, node, left_out);
      if (image.objects.empty() && node.flag("skip_empty")) {
        ++contents.ignored_entries;
        continue;
      }
      hasher.add_text(image.file_name).add_number(std::ssize(image.objects));
      for (const Object& object : image.objects)
        hasher.add_number(labels_[object.category]).add_bytes(std::as_bytes(std::span(object.box)));
      contents.has_urls = contents.has_urls || is_url(image.file_name);
      images_.push_back(std::move(image));
    }
    left_out.report(path);
    contents.count = std::ssize(images_);
    contents.fingerprint = hasher.hex();
    announce(std::move(contents));
  }

 private:
  bool gives(const char* field) const { return std::ranges::count(fields_, field) > 0; }
  bool gives_polygons() const { return gives("polygons") || gives("vertices"); }

  // Fills `labels_`, and returns the names by label.
  std::vector<std::string> number_classes(const CocoAnnotations& all, const BoundNode& node,
                                          const std::string& path) {
    const bool keeps_ids = node.flag("avoid_class_remapping");
    if (!keeps_ids && !all.lists_categories) {
      throw FileError(path,
                      "it lists no categories, so their labels could differ from those of another "
                      "split; set avoid_class_remapping to use their ids");
    }
    std::vector<std::string> names = {"background"};
    std::vector<std::size_t> order(all.categories.size());
    std::iota(order.begin(), order.end(), 0);
    if (node.flag("listed_class_order"))
      std::ranges::sort(order, {},
                        [&](std::size_t place) { return all.categories[place].listed_at; });
    labels_.resize(order.size());
    for (const std::size_t place : order) {
      const auto& [id, name, listed_at] = all.categories[place];
      const auto* number = std::get_if<std::int64_t>(&id);
      if (keeps_ids && (number == nullptr || *number < 0 || *number > INT32_MAX)) {
        throw FileError(path, fmt::format("the category id {} cannot be a label; leave "
                                          "avoid_class_remapping out",
                                          to_string(id)));
      }
      labels_[place] = static_cast<std::int32_t>(keeps_ids ? *number : std::ssize(names));
      names.push_back(name);
    }
    if (gives("mask") && std::ranges::count(labels_, 0) > 0)
      log_warning(path + ": in 'mask', the category with the id 0 looks like the background");
    return keeps_ids ? std::vector<std::string>() : names;
  }

  void select_objects(Image& image, const BoundNode& node, LeftOut& left_out) const {
    const double least = node.real("size_threshold");
    std::erase_if(image.objects, [&](const Object& object) {
      if (object.is_crowd && !node.flag("include_iscrowd")) return true;
      const bool is_small = std::min(object.box[2], object.box[3]) < least;
      if (is_small && !node.has("size_threshold"))
        left_out.add("object(s) whose box has no size, in images", image.file_name);
      return is_small;
    });
    for (const Object& object : image.objects) {
      if (!object.polygons.empty()) continue;
      if (gives("mask") && object.run_lengths.empty())
        left_out.add("object(s) from 'mask' that have no segmentation, in images", image.file_name);
      if (gives_polygons()) {
        left_out.add(
            "object(s) from 'polygons' that have none, as crowds and run-length masks do, "
            "in images",
            image.file_name);
      }
    }
  }

  void request(std::int64_t record, RecordReads& reads) const override {
    for (int output = 0; output < std::ssize(fields_); ++output) {
      if (fields_[output] == "data") reads.add_file(record_name(record), output);
    }
  }

  void deliver(std::int64_t record, const RecordReads& reads,
               SampleContext& sample) const override {
    const Image& image = images_[record];
    const Canvas canvas = canvas_of(image, reads.empty() ? nullptr : &reads[0]);
    for (int output = 0; output < std::ssize(fields_); ++output) {
      const std::string& field = fields_[output];
      if (field == "boxes") give_boxes(image, canvas, output, sample);
      if (field == "labels") give_labels(image, output, sample);
      if (field == "polygons") give_polygons(image, output, sample);
      if (field == "vertices") give_vertices(image, canvas, output, sample);
      if (field == "mask") give_mask(image, canvas, output, sample);
      if (field == "image_id")
        sample.set_output<std::int64_t>(output, {1}, {&std::get<std::int64_t>(image.id), 1});
    }
  }

  // `file` may be null.
  Canvas canvas_of(const Image& image, const Tensor* file) const {
    Canvas canvas{{image.width, image.height}};
    const bool is_stated = image.width > 0;
    const bool lacks_size =
        !is_stated && (gives("mask") || (is_ratio_ && (gives("boxes") || gives("vertices"))));
    if (!lines_up_ && !lacks_size) return canvas;
    const std::optional<PhotoHeader> photo =
        file != nullptr ? PhotoHeader::of(file->values<std::uint8_t>()) : std::nullopt;
    if (!photo && lacks_size)
      throw SampleError("its entry states no width and height, and no image in 'data' tells them");
    if (!photo) return canvas;
    if (lines_up_) {
      canvas.orientation = alignment_.orientation_for(
          {.noun = "annotations",
           .size = is_stated ? std::optional(canvas.drawn) : std::nullopt,
           .may_be_scaled = is_ratio_ && !gives("mask")},
          *photo);
    }
    if (!is_stated) canvas.drawn = alignment_.size_for(*photo);
    return canvas;
  }

  void append(std::array<float, 2> point, const Canvas& canvas, std::vector<float>& all) const {
    const Extent size = canvas.turned();
    all.push_back(is_ratio_ ? point[0] / static_cast<float>(size.width) : point[0]);
    all.push_back(is_ratio_ ? point[1] / static_cast<float>(size.height) : point[1]);
  }

  void give_boxes(const Image& image, const Canvas& canvas, int output,
                  SampleContext& sample) const {
    std::vector<float> boxes;
    for (const Object& object : image.objects) {
      const auto [left, top, width, height] = canvas.box(object.box);
      append({left, top}, canvas, boxes);
      append({is_ltrb_ ? left + width : width, is_ltrb_ ? top + height : height}, canvas, boxes);
    }
    sample.set_output<float>(output, {std::ssize(image.objects), 4}, boxes);
  }

  void give_labels(const Image& image, int output, SampleContext& sample) const {
    Tensor& labels = sample.allocate_output(output, {std::ssize(image.objects)});
    std::ranges::transform(image.objects, labels.mutable_values<std::int32_t>().begin(),
                           [&](const Object& object) { return labels_[object.category]; });
  }

  static void give_polygons(const Image& image, int output, SampleContext& sample) {
    std::vector<std::int32_t> rows;
    std::int32_t end = 0;
    for (std::int32_t index = 0; index < std::ssize(image.objects); ++index) {
      for (const Polygon& polygon : image.objects[index].polygons) {
        const std::int32_t begin = end;
        end += static_cast<std::int32_t>(polygon.size() / 2);
        rows.insert(rows.end(), {index, begin, end});
      }
    }
    sample.set_output<std::int32_t>(output, {std::ssize(rows) / 3, 3}, rows);
  }

  void give_vertices(const Image& image, const Canvas& canvas, int output,
                     SampleContext& sample) const {
    std::vector<float> vertices;
    for (const Object& object : image.objects) {
      for (const Polygon& polygon : object.polygons) {
        for (std::size_t index = 0; index < polygon.size(); index += 2)
          append(canvas.point(polygon[index], polygon[index + 1]), canvas, vertices);
      }
    }
    sample.set_output<float>(output, {std::ssize(vertices) / 2, 2}, vertices);
  }

  void give_mask(const Image& image, const Canvas& canvas, int output,
                 SampleContext& sample) const {
    const Extent size = canvas.turned();
    check_image_size(size.width, size.height);
    Tensor& mask = sample.allocate_output(output, {size.height, size.width, 1});
    std::ranges::fill(mask.mutable_values<std::int32_t>(), 0);
    const ImageView drawn = Turn(canvas.orientation).unturned(ImageView::of(mask));
    for (const Object& object : image.objects) {
      const std::int32_t label = labels_[object.category];
      for (const Polygon& polygon : object.polygons) fill_region(polygon, label, drawn);
      for (const RunLengths& runs : object.run_lengths) fill_region(runs, label, drawn);
    }
  }

  std::string record_name(std::int64_t record) const override {
    const Image& image = images_[record];
    std::string name = image.file_name;
    std::ranges::replace(name, '\\', '/');  // As exporters on Windows write paths.
    std::string_view root = root_;
    if (root.ends_with('/')) root.remove_suffix(1);
    const bool is_in_split = image.is_named_by_url && name_in_folder(root) == folder_of(name);
    return join_location(root_, is_in_split ? name_in_folder(name) : name);
  }

  std::vector<std::string> files_of(std::int64_t record) const override {
    if (!gives("data")) return {};
    return {record_name(record)};
  }

  std::vector<std::string> fields_;
  std::string root_;
  bool is_ltrb_;
  bool is_ratio_;
  bool lines_up_;
  Alignment alignment_;
  std::vector<Image> images_;
  std::vector<std::int32_t> labels_;  // By the category's place.
};

std::vector<TensorSpec> infer_coco(const BoundNode& node) {
  const std::vector<std::string> fields = node.list<std::string>("fields");
  if (fields.empty()) throw GraphError("argument 'fields' is empty");
  if (node.has(kLinesUpWith) && node.text(kLinesUpWith) != "nothing" &&
      std::ranges::count(fields, "data") == 0) {
    throw GraphError("argument 'lines_up_with' needs the field 'data'");
  }
  std::vector<TensorSpec> specs;
  specs.reserve(fields.size());
  for (const std::string& field : fields) specs.push_back(field_spec(field, node));
  return specs;
}

}  // namespace

void add_coco_reader(Registry& registry) {
  constexpr const char* kAdvice = "name the outputs that you need in 'fields'";
  Schema schema = reader_schema({
      .name = "readers.coco",
      .doc =
          "Reads images with their COCO annotations, in the order of their ids. Labels count "
          "the categories from 1. A row of `polygons` is an object's index and the range of its "
          "`vertices`. `mask` has the label of the last object that covers each pixel's centre, by "
          "its polygons or its run lengths, or 0. Annotations turn with a photo that "
          "`decoders.image` turns upright.",
      .tolerance = "pycocotools, exactly, but for the pixels on a polygon's edge",
      .outputs_argument = "fields",
      .arguments =
          {arg::text("file_root", "The folder of the images.").required().location(),
           arg::text("annotations_file", "The JSON file.").required().location(),
           arg::texts("fields", "The outputs.", std::vector{"data", "boxes", "labels"})
               .one_of({"data", "boxes", "labels", "polygons", "vertices", "mask", "image_id"}),
           arg::flag("ltrb", "Boxes end in right and bottom, not in width and height."),
           arg::flag("ratio", "Coordinates are shares of the image's size, not pixels."),
           arg::flag("skip_empty", "Leaves out images without objects."),
           arg::flag("include_iscrowd", "Keeps crowds.", true),
           arg::flag("avoid_class_remapping", "Labels are the ids of the categories."),
           arg::flag("listed_class_order",
                     "Labels count the categories in the file's order, as in DALI, and not by id."),
           arg::real("size_threshold", "Leaves out objects that are narrower or lower, in pixels.",
                     0.1)
               .at_least(0)},
      .removed_arguments = {{"polygon_masks", kAdvice},
                            {"pixelwise_masks", kAdvice},
                            {"image_ids", kAdvice}},
      .annotates = true,
      .infer = infer_coco,
  });
  std::ranges::copy(Alignment::arguments(), std::back_inserter(schema.arguments));
  registry.add<CocoReader>(std::move(schema));
}

}  // namespace headrace

#include "operators/readers/coco_annotations.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <optional>
#include <set>

#include "core/file.h"
#include "core/limits.h"
#include "core/text.h"

namespace headrace {
namespace {

namespace json = simdjson::ondemand;

constexpr double kLargestCoordinate = 1e9;

class Parser {
 public:
  explicit Parser(bool keeps_polygons) : keeps_polygons_(keeps_polygons) {}

  void read(json::document& document) {
    for (json::field field : document.get_object()) {
      const std::string list(field.unescaped_key().value());
      if (list != "images" && list != "annotations" && list != "categories") continue;
      place_ = list;
      for (std::int64_t index = 0; json::value entry : field.value().get_array()) {
        place_ = fmt::format("{}[{}]", list, index++);
        if (list == "images") read_image(entry);
        if (list == "annotations") read_object(entry);
        if (list == "categories") read_category(entry);
      }
      place_ = "after " + list;
    }
  }

  CocoAnnotations finish() {
    place_.clear();
    if (all_.images.empty()) throw Error("it lists no images");
    sort_by_id(all_.images, "images");
    sort_by_id(all_.categories, "categories");
    for (std::size_t index = 0; auto& [image_id, object] : objects_) {
      place_ = fmt::format("annotations[{}]", index++);
      const auto image = std::ranges::lower_bound(all_.images, image_id, {}, &Image::id);
      if (image == all_.images.end() || image->id != image_id)
        throw Error(fmt::format("no image has the id {}", image_id));
      if (!std::ranges::binary_search(all_.categories, object.category_id, {}, &Category::id))
        throw Error(fmt::format("no category has the id {}", object.category_id));
      image->objects.push_back(std::move(object));
    }
    return std::move(all_);
  }

  // The entry that is being read.
  std::string place() const { return place_ + (key_.empty() ? "" : ".") + std::string(key_); }

 private:
  using Image = CocoAnnotations::Image;
  using Category = CocoAnnotations::Category;

  template <typename Entry>
  static void sort_by_id(std::vector<Entry>& entries, const char* noun) {
    std::ranges::sort(entries, {}, &Entry::id);
    const auto twin = std::ranges::adjacent_find(entries, {}, &Entry::id);
    if (twin != entries.end()) throw Error(fmt::format("two {} have the id {}", noun, twin->id));
  }

  template <typename Visit>
  void visit_fields(json::value entry, std::set<std::string_view> needed, const Visit& visit) {
    for (json::field field : entry.get_object()) {
      key_ = field.unescaped_key().value();
      needed.erase(key_);
      visit(field.value());
    }
    key_ = {};
    if (!needed.empty()) throw Error(fmt::format("'{}' is missing", *needed.begin()));
  }

  static std::vector<float> coordinates(json::value list) {
    std::vector<float> numbers;
    for (const double number : list.get_array()) {
      if (std::abs(number) > kLargestCoordinate) throw Error("a coordinate is out of range");
      numbers.push_back(static_cast<float>(number));
    }
    return numbers;
  }

  static std::int64_t side(double pixels) {
    if (pixels < 1 || pixels > limits::kImageSide || pixels != std::trunc(pixels))
      throw Error(fmt::format("{} is not the size of an image", pixels));
    return static_cast<std::int64_t>(pixels);
  }

  void read_image(json::value entry) {
    Image& image = all_.images.emplace_back();
    visit_fields(entry, {"id", "file_name", "width", "height"}, [&](json::value value) {
      if (key_ == "id") image.id = value.get_int64();
      if (key_ == "file_name") image.file_name = value.get_string().value();
      if (key_ == "width") image.width = side(value.get_double());
      if (key_ == "height") image.height = side(value.get_double());
    });
  }

  void read_category(json::value entry) {
    Category& category = all_.categories.emplace_back();
    visit_fields(entry, {"id"}, [&](json::value value) {
      if (key_ == "id") category.id = value.get_int64();
      if (key_ == "name") category.name = value.get_string().value();
    });
    if (category.id < 0 || category.id > INT32_MAX) throw Error("the id is out of range");
  }

  void read_object(json::value entry) {
    auto& [image_id, object] = objects_.emplace_back();
    const auto visit = [&, &image_id = image_id, &object = object](json::value value) {
      if (key_ == "image_id") image_id = value.get_int64();
      if (key_ == "category_id") object.category_id = value.get_int64();
      if (key_ == "iscrowd") {
        object.is_crowd = value.type() == json::json_type::boolean ? value.get_bool().value()
                                                                   : value.get_int64().value() != 0;
      }
      if (key_ == "bbox") {
        const std::vector<float> box = coordinates(value);
        if (box.size() != object.box.size()) throw Error("a box needs 4 numbers");
        std::ranges::copy(box, object.box.begin());
      }
      if (key_ == "segmentation" && keeps_polygons_) read_polygons(value, object);
    };
    has_run_lengths_ = false;
    visit_fields(entry, {"image_id", "category_id", "bbox"}, visit);
    if (has_run_lengths_ && !object.is_crowd)
      throw Error("its mask is run-length coded; only polygons are read");
  }

  void read_polygons(json::value value, CocoAnnotations::Object& object) {
    has_run_lengths_ = value.type() == json::json_type::object;
    if (value.type() != json::json_type::array) return;
    for (json::value polygon : value.get_array()) {
      object.polygons.push_back(coordinates(polygon));
      if (object.polygons.back().size() % 2 != 0) throw Error("a polygon has an x without a y");
    }
  }

  bool keeps_polygons_;
  bool has_run_lengths_ = false;
  CocoAnnotations all_;
  std::vector<std::pair<std::int64_t, CocoAnnotations::Object>> objects_;  // With the image's id.
  std::string place_;
  std::string_view key_;
};

}  // namespace

CocoAnnotations CocoAnnotations::parse(std::string json, const std::string& path,
                                       bool keeps_polygons) {
  json.reserve(json.size() + simdjson::SIMDJSON_PADDING);
  const std::string_view text = text_of_file(json, path);
  json::parser reader;
  Parser parser(keeps_polygons);
  const auto refuse = [&](const char* reason) {
    const std::string place = parser.place();
    return FileError(path, place.empty() ? reason : place + ": " + reason);
  };
  try {
    json::document document =
        reader.iterate(text.data(), text.size(), text.size() + simdjson::SIMDJSON_PADDING);
    parser.read(document);
    return parser.finish();
  } catch (const simdjson::simdjson_error& error) {
    throw refuse(error.what());
  } catch (const Error& error) {
    throw refuse(error.what());
  }
}

}  // namespace headrace

#include "formats/records/coco_annotations.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

#include "core/file.h"
#include "core/limits.h"
#include "core/system/text.h"
#include "storage/location.h"

namespace headrace {
namespace {

namespace json = simdjson::ondemand;

using Id = CocoAnnotations::Id;
using Image = CocoAnnotations::Image;
using Category = CocoAnnotations::Category;
using Object = CocoAnnotations::Object;

constexpr double kLargestCoordinate = 1e9;
constexpr double kLargestWholeDouble = 9e15;

// The functions below throw SampleError for a fault in the entry that is being read. `parse` turns
// that into a FileError, and adds the entry's place.

bool is_a(json::value value, json::json_type type) { return value.type().value() == type; }

json::array list_of(json::value value) {
  if (!is_a(value, json::json_type::array)) throw SampleError("it must be a list");
  return value.get_array();
}

// Some exporters write numbers in quotes.
double number_of(json::value value) {
  if (is_a(value, json::json_type::number)) return value.get_double();
  if (!is_a(value, json::json_type::string)) throw SampleError("a number is needed");
  const std::string_view text = value.get_string();
  const std::optional<double> number = parse_number<double>(trim(text));
  if (!number || !std::isfinite(*number))
    throw SampleError(fmt::format("{:?} is not a number", text.substr(0, 40)));
  return *number;
}

std::int64_t whole_number(double number, double least, double most, const char* noun) {
  if (number < least || number > most || number != std::trunc(number))
    throw SampleError(fmt::format("{} is not {}", number, noun));
  return static_cast<std::int64_t>(number);
}

// 0 stands for a size that the exporter did not know.
std::int64_t side_of(json::value value) {
  return whole_number(number_of(value), 0, limits::kImageSide, "the size of an image");
}

Id id_of(json::value value) {
  const bool is_text = is_a(value, json::json_type::string);
  if (!is_text && !is_a(value, json::json_type::number))
    throw SampleError("an id must be a number or a text");
  const std::string_view text = is_text ? value.get_string().value() : trim(value.raw_json_token());
  if (const auto number = parse_number<std::int64_t>(text)) return *number;
  // An integer that is too long for an int64, such as a hash, is kept as a name.
  if (is_text || text.find_first_of(".eE") == std::string_view::npos) return std::string(text);
  return whole_number(value.get_double(), -kLargestWholeDouble, kLargestWholeDouble, "an id");
}

std::string text_of(json::value value) {
  if (is_a(value, json::json_type::number)) return std::string(trim(value.raw_json_token()));
  if (!is_a(value, json::json_type::string)) throw SampleError("a text is needed");
  return std::string(value.get_string().value());
}

std::vector<float> coordinates(json::value list) {
  std::vector<float> numbers;
  for (json::value item : list_of(list)) {
    const double number = number_of(item);
    if (std::abs(number) > kLargestCoordinate) throw SampleError("a coordinate is out of range");
    numbers.push_back(static_cast<float>(number));
  }
  return numbers;
}

RunLengths run_lengths_of(json::value value) {
  RunLengths runs;
  bool has_counts = false;
  for (json::field field : value.get_object()) {
    const std::string_view key = field.unescaped_key();
    if (key == "size") {
      std::vector<std::int64_t> sides;
      for (json::value side : list_of(field.value())) sides.push_back(side_of(side));
      if (sides.size() != 2 || sides[0] == 0 || sides[1] == 0)
        throw SampleError("'size' needs a height and a width");
      runs.height = sides[0];
      runs.width = sides[1];
    }
    if (key != "counts") continue;
    has_counts = true;
    if (is_a(field.value(), json::json_type::string)) {
      runs.counts = unpack_counts(field.value().get_string());
      continue;
    }
    for (json::value count : list_of(field.value()))
      runs.counts.push_back(whole_number(number_of(count), 0, UINT32_MAX, "a run length"));
  }
  if (!has_counts) throw SampleError("'counts' is missing");
  return runs;
}

void read_regions(json::value value, Object& object) {
  if (is_a(value, json::json_type::object))
    return object.run_lengths.push_back(run_lengths_of(value));
  for (json::value part : list_of(value)) {
    if (is_a(part, json::json_type::object)) {
      object.run_lengths.push_back(run_lengths_of(part));
      continue;
    }
    if (!is_a(part, json::json_type::array))
      throw SampleError("each polygon must be a list of its own, as in [[x, y, x, y, x, y]]");
    object.polygons.push_back(coordinates(part));
    if (object.polygons.back().size() % 2 != 0) throw SampleError("a polygon has an x without a y");
  }
}

// Sorts entries and removes repeats, which merged files often have. Two entries with one id are an
// error unless `agree` holds for them.
template <typename Entry, typename Agree>
void sort_by_id(std::vector<Entry>& entries, const char* noun, const Agree& agree) {
  std::ranges::sort(entries, {}, &Entry::id);
  const auto repeats = std::ranges::unique(entries, [&](const Entry& first, const Entry& second) {
    if (first.id == second.id && !agree(first, second))
      throw SampleError(fmt::format("two {} have the id {}", noun, to_string(first.id)));
    return first.id == second.id;
  });
  entries.erase(repeats.begin(), repeats.end());
}

std::size_t place_of(const Id& id, const std::vector<Category>& categories) {
  const auto found = std::ranges::lower_bound(categories, id, {}, &Category::id);
  if (found == categories.end() || found->id != id)
    throw SampleError(fmt::format("no category has the id {}", to_string(id)));
  return found - categories.begin();
}

class Parser {
 public:
  Parser(bool keeps_regions, const std::function<void()>& between_entries)
      : keeps_regions_(keeps_regions), between_entries_(between_entries) {}

  void read(json::document& document) {
    if (document.type().value() != json::json_type::object)
      throw SampleError("it must hold an object with 'images', 'annotations' and 'categories'");
    for (json::field field : document.get_object()) {
      const std::string list(field.unescaped_key().value());
      if (list != "images" && list != "annotations" && list != "categories") continue;
      place_ = list;
      if (is_a(field.value(), json::json_type::null)) continue;
      for (std::int64_t index = 0; json::value entry : list_of(field.value())) {
        enter(list, index++);
        if (!is_a(entry, json::json_type::object)) throw SampleError("it must be an object");
        json::object fields = entry.get_object();
        if (list == "images") read_image(fields);
        if (list == "annotations") read_object(fields);
        if (list == "categories") read_category(fields);
      }
      place_ = "after " + list;
    }
  }

  CocoAnnotations finish() {
    place_.clear();
    if (all_.images.empty()) throw SampleError("it lists no images");
    all_.lists_categories = !all_.categories.empty() || objects_.empty();
    if (!all_.lists_categories) {
      for (const Annotation& entry : objects_) all_.categories.push_back({entry.category_id});
    }
    sort_by_id(all_.images, "images", [](const Image& first, const Image& second) {
      return first.file_name == second.file_name && first.width == second.width &&
             first.height == second.height;
    });
    sort_by_id(all_.categories, "categories", [](const Category& first, const Category& second) {
      return first.name == second.name;
    });
    for (std::int64_t index = 0; auto& [image_id, category_id, object] : objects_) {
      enter("annotations", index++);
      // An annotation of an unlisted image is no error, since a subset of a dataset is often made
      // by cutting down only the list of images.
      const auto image = std::ranges::lower_bound(all_.images, image_id, {}, &Image::id);
      if (image == all_.images.end() || image->id != image_id) {
        all_.unlisted_images.push_back(image_id);
        continue;
      }
      object.category = place_of(category_id, all_.categories);
      image->objects.push_back(std::move(object));
    }
    // If no annotation matches any image, the two lists must write their ids differently, such as 7
    // in one and "7.jpg" in the other.
    if (!objects_.empty() && all_.unlisted_images.size() == objects_.size()) {
      enter("annotations", 0);
      throw SampleError(fmt::format("no image has the id {}, nor that of any other annotation",
                                    to_string(all_.unlisted_images.front())));
    }
    return std::move(all_);
  }

  // The entry that is being read.
  std::string place() const { return place_ + (key_.empty() ? "" : ".") + std::string(key_); }

 private:
  struct Annotation {
    Id image_id{};
    Id category_id{};
    Object object{};
  };

  void enter(const std::string& list, std::int64_t index) {
    if (between_entries_) between_entries_();
    place_ = fmt::format("{}[{}]", list, index);
  }

  // A field that is null counts as missing.
  template <typename Visit>
  void visit_fields(json::object& entry, std::set<std::string_view> needed, const Visit& visit) {
    for (json::field field : entry) {
      key_ = field.unescaped_key().value();
      // simdjson cannot give a type for NaN, which is not JSON. That error is ignored here, since
      // it matters only in a field that is read.
      json::json_type type = json::json_type::number;
      if (field.value().type().get(type) == simdjson::SUCCESS && type == json::json_type::null)
        continue;
      needed.erase(key_);
      visit(field.value());
    }
    key_ = {};
    if (!needed.empty()) throw SampleError(fmt::format("'{}' is missing", *needed.begin()));
  }

  void read_image(json::object& entry) {
    Image& image = all_.images.emplace_back();
    std::string url;
    visit_fields(entry, {"id"}, [&](json::value value) {
      if (key_ == "id") image.id = id_of(value);
      if (key_ == "file_name") image.file_name = text_of(value);
      if (key_ == "coco_url" && is_a(value, json::json_type::string)) url = text_of(value);
      if (key_ == "width") image.width = side_of(value);
      if (key_ == "height") image.height = side_of(value);
    });
    if (image.width == 0 || image.height == 0) image.width = image.height = 0;
    if (!image.file_name.empty()) return;
    if (url.empty()) throw SampleError("'file_name' is missing");
    image.file_name = join_location(name_in_folder(folder_of(url)), name_in_folder(url));
    image.is_named_by_url = true;
  }

  void read_category(json::object& entry) {
    Category& category = all_.categories.emplace_back();
    category.listed_at = all_.categories.size() - 1;
    visit_fields(entry, {"id"}, [&](json::value value) {
      if (key_ == "id") category.id = id_of(value);
      if (key_ == "name") category.name = text_of(value);
    });
  }

  void read_object(json::object& entry) {
    Annotation& annotation = objects_.emplace_back();
    Object& object = annotation.object;
    std::vector<float> box;
    visit_fields(entry, {"image_id", "category_id"}, [&](json::value value) {
      if (key_ == "image_id") annotation.image_id = id_of(value);
      if (key_ == "category_id") annotation.category_id = id_of(value);
      if (key_ == "iscrowd") {
        object.is_crowd = is_a(value, json::json_type::boolean) ? value.get_bool().value()
                                                                : number_of(value) != 0;
      }
      if (key_ == "bbox") box = coordinates(value);
      if (key_ == "segmentation" && keeps_regions_) read_regions(value, object);
    });
    if (box.empty()) return find_box(entry, object);
    if (box.size() != object.box.size()) throw SampleError("'bbox' needs 4 numbers");
    std::ranges::copy(box, object.box.begin());
  }

  void find_box(json::object& entry, Object& object) {
    Object outline;
    if (!keeps_regions_) {
      entry.reset().value();
      visit_fields(entry, {}, [&](json::value value) {
        if (key_ == "segmentation") read_regions(value, outline);
      });
    }
    const Object& source = keeps_regions_ ? object : outline;
    if (source.polygons.empty() && source.run_lengths.empty())
      throw SampleError("it has neither a 'bbox' nor a 'segmentation'");
    object.box = bounds_of(source.polygons, source.run_lengths);
  }

  bool keeps_regions_;
  const std::function<void()>& between_entries_;
  CocoAnnotations all_;
  std::vector<Annotation> objects_;
  std::string place_;
  std::string_view key_;
};

}  // namespace

CocoAnnotations CocoAnnotations::parse(std::string json, const std::string& path,
                                       bool keeps_regions,
                                       const std::function<void()>& between_entries) {
  json.reserve(json.size() + simdjson::SIMDJSON_PADDING);
  const std::string_view text = text_of_file(json, path);
  json::parser json_parser;
  Parser parser(keeps_regions, between_entries);
  const auto refuse = [&](const std::string& reason) {
    const std::string place = parser.place();
    return FileError(path, place.empty() ? reason : place + ": " + reason);
  };
  try {
    json::document document =
        json_parser.iterate(text.data(), text.size(), text.size() + simdjson::SIMDJSON_PADDING);
    parser.read(document);
    return parser.finish();
  } catch (const simdjson::simdjson_error& error) {
    if (error.error() == simdjson::MEMALLOC) throw std::bad_alloc();
    throw refuse(fmt::format("it is not valid JSON: {}", error.what()));
  } catch (const SampleError& error) {
    throw refuse(error.what());
  }
}

std::string to_string(const CocoAnnotations::Id& id) {
  const auto* name = std::get_if<std::string>(&id);
  return name != nullptr ? fmt::format("{:?}", *name) : std::to_string(std::get<std::int64_t>(id));
}

}  // namespace headrace

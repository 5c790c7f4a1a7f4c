#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "formats/records/coco_regions.h"

namespace headrace {

// What Headrace uses of a COCO annotation file.
struct CocoAnnotations {
  // An id is a number if it reads as one, even in quotes, and otherwise a name. Numbers sort first.
  using Id = std::variant<std::int64_t, std::string>;

  struct Object {
    std::array<float, 4> box{};  // Left, top, width and height, in pixels.
    std::size_t category = 0;    // Its place in `categories`.
    bool is_crowd = false;
    std::vector<Polygon> polygons{};
    std::vector<RunLengths> run_lengths{};
  };
  struct Image {
    Id id{};
    std::string file_name{};
    // If true, `file_name` was made from the last folder and the name in `coco_url`.
    bool is_named_by_url = false;
    std::int64_t width = 0;  // Both are 0 if the file states none.
    std::int64_t height = 0;
    std::vector<Object> objects{};  // In the order of the file.
  };
  struct Category {
    Id id{};
    std::string name{};
    std::size_t listed_at = 0;  // Its place in the file.
  };

  std::vector<Image> images{};  // This and `categories` are sorted by id.
  std::vector<Category> categories{};
  // The image id of each annotation that was left out because the file does not list its image.
  std::vector<Id> unlisted_images{};
  // If false, the file lists none, and `categories` has the ids that its objects use.
  bool lists_categories = true;

  // Throws FileError, naming the entry at fault. If `between_entries` is set, it is called before
  // each entry, and may throw to cancel the parse.
  static CocoAnnotations parse(std::string json, const std::string& path, bool keeps_regions,
                               const std::function<void()>& between_entries = {});
};

std::string to_string(const CocoAnnotations::Id& id);

}  // namespace headrace

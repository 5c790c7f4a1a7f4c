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
  // A number, even if it was written in quotes, or else a name. Numbers sort first.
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
    bool is_named_by_url = false;  // Then `file_name` starts with the folder of its split.
    std::int64_t width = 0;        // Both are 0 if the file states none.
    std::int64_t height = 0;
    std::vector<Object> objects{};  // In the order of the file.
  };
  struct Category {
    Id id{};
    std::string name{};
  };

  std::vector<Image> images{};  // Both are sorted by id.
  std::vector<Category> categories{};
  std::vector<Id> unlisted_images{};  // One for each annotation that is left out for that.
  bool lists_categories = true;       // Otherwise they are just those that its objects name.

  // Throws FileError, naming the entry. It calls `between_entries`, if set, which may throw.
  static CocoAnnotations parse(std::string json, const std::string& path, bool keeps_regions,
                               const std::function<void()>& between_entries = {});
};

std::string to_string(const CocoAnnotations::Id& id);

}  // namespace headrace

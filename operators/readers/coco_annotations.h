#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace headrace {

// What Headrace uses of a COCO annotation file.
struct CocoAnnotations {
  using Polygon = std::vector<float>;  // x and y of each corner.

  struct Object {
    std::array<float, 4> box{};  // Left, top, width and height, in pixels.
    std::int64_t category_id = 0;
    bool is_crowd = false;
    std::vector<Polygon> polygons{};
  };
  struct Image {
    std::int64_t id = 0;
    std::string file_name{};
    std::int64_t width = 0;
    std::int64_t height = 0;
    std::vector<Object> objects{};  // In the order of the file.
  };
  struct Category {
    std::int64_t id = 0;
    std::string name{};
  };

  std::vector<Image> images{};  // Both are sorted by id.
  std::vector<Category> categories{};

  // Throws FileError, naming the entry.
  static CocoAnnotations parse(std::string json, const std::string& path, bool keeps_polygons);
};

}  // namespace headrace

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/system/json.h"
#include "graph/bound_node.h"
#include "storage/storage.h"

// What the arguments of readers.lerobot ask for, and what a dataset's meta/info.json says of it.
namespace headrace::lerobot {

struct Info {
  // Throws GraphError unless `root` has a dataset of version 3.
  Info(const Storage& storage, const std::string& root);

  // As the argument `types` has it. Throws GraphError for a key that the dataset lacks.
  std::string type_of(const std::string& key) const;
  std::string video_location(const std::string& key, std::int64_t chunk, std::int64_t file) const;

  std::string root;
  Json json;
  double fps = 0;
};

struct Feature {
  enum class Kind : std::uint8_t { number, text, task, image, video, depth };

  bool is_in_rows() const { return kind < Kind::video; }
  // With an axis for its window, if it has one.
  TensorSpec spec() const;

  std::string key{};
  Kind kind = Kind::number;
  DType dtype = DType::uint8;
  Shape shape{};                  // Of one frame's value.
  std::vector<double> offsets{};  // Its window, if it has one.
  bool counts_seconds = false;    // Otherwise the offsets are frames.
};

// Throws GraphError.
std::vector<Feature> features_of(const BoundNode& node);
// Each key, and then a mask for each that has a window.
std::vector<std::string> name_outputs(const Schema& schema, const Vertex& vertex);
// The feature's window in frames, or just 0. Throws GraphError for a time between two frames.
std::vector<std::int64_t> frame_offsets(const Feature& feature, double fps);

}  // namespace headrace::lerobot

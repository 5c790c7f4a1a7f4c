#include "operators/readers/lerobot/features.h"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "core/file.h"
#include "core/system/text.h"
#include "operators/readers/reader.h"

namespace headrace::lerobot {
namespace {

using Kind = Feature::Kind;

// In the order of Feature::Kind. A number goes by its dtype.
constexpr std::array<std::string_view, 6> kKindNames = {"",      "text",  "task",
                                                        "image", "video", "depth"};
constexpr double kFarthestOffset = 1e9;

struct Window {
  std::vector<double> offsets{};
  bool counts_seconds = false;
};

void add_offsets(std::string_view item, Window& window) {
  const std::size_t dots = window.counts_seconds ? std::string_view::npos : item.find("..");
  const auto number = [&](std::string_view text) {
    const std::optional<double> value = parse_number<double>(trim(text));
    if (value && std::abs(*value) <= kFarthestOffset &&
        (window.counts_seconds || *value == std::floor(*value)))
      return *value;
    throw GraphError(fmt::format(
        "'{}' is no {}", trim(item),
        window.counts_seconds ? "time in seconds" : "number of frames, or range such as 0..15"));
  };
  const double first = number(item.substr(0, dots));
  const double last = dots == std::string_view::npos ? first : number(item.substr(dots + 2));
  if (last < first ||
      last - first + static_cast<double>(window.offsets.size()) >= limits::kClipFrames)
    throw GraphError(
        fmt::format("a window must rise, and have at most {} frames", limits::kClipFrames));
  for (int step = 0; step <= last - first; ++step) window.offsets.push_back(first + step);
}

std::vector<std::string> texts_in(const Schema& schema, const Vertex& vertex,
                                  const char* argument) {
  std::vector<std::string> texts;
  if (const Value all = schema.value_in(vertex, argument); !all.is_null()) {
    for (const Value& text : all.get<Value::List>()) texts.push_back(text.get<std::string>());
  }
  return texts;
}

std::map<std::string, Window> windows_of(const Schema& schema, const Vertex& vertex) {
  const std::vector<std::string> keys = texts_in(schema, vertex, "keys");
  std::map<std::string, Window> windows;
  for (const char* argument : {"delta_timestamps", "delta_frames"}) {
    for (const std::string& text : texts_in(schema, vertex, argument)) {
      blaming(fmt::format("argument '{}'", argument), [&] {
        const std::size_t sign = text.rfind('=');
        if (sign == std::string::npos)
          throw GraphError(fmt::format("'{}' is not KEY=OFFSET,OFFSET", text));
        const std::string key(trim(std::string_view(text).substr(0, sign)));
        if (std::ranges::count(keys, key) == 0)
          throw GraphError(fmt::format("'{}' is not among 'keys'{}", key, suggestion(key, keys)));
        if (windows.contains(key)) throw GraphError(fmt::format("'{}' has two windows", key));
        Window& window = windows[key];
        window.counts_seconds = std::string_view(argument) == "delta_timestamps";
        for (const std::string& item : split(text.substr(sign + 1), ',')) add_offsets(item, window);
      });
    }
  }
  return windows;
}

// A type is its kind or dtype, and then its extents, as in "float32 6" or "video 480 640".
Feature feature_of(const std::string& key, const std::string& type) {
  const std::vector<std::string> words = split(trim(type), ' ');
  const auto named = std::ranges::find(kKindNames, words.front()) - kKindNames.begin();
  Feature feature{key, named < std::ssize(kKindNames) ? static_cast<Kind>(named) : Kind::number};
  std::vector<std::int64_t> extents;
  for (const std::string& word : std::span(words).subspan(1))
    extents.push_back(parse_number<std::int32_t>(word).value_or(0));
  const bool is_picture = feature.kind >= Kind::image;
  const bool fits =
      feature.kind == Kind::number
          ? std::ranges::count(dtype_names(), words.front()) > 0 && extents.size() < limits::kRank
          : extents.size() == (is_picture ? 2 : 0);
  if (!fits || std::ranges::any_of(extents, [](std::int64_t extent) { return extent < 1; }))
    throw GraphError(fmt::format("the type '{}' of '{}' is not supported", type, key));
  if (feature.kind == Kind::number) feature.dtype = dtype_named(words.front());
  if (feature.kind == Kind::depth) feature.dtype = DType::float32;
  if (is_picture) extents.push_back(feature.kind == Kind::depth ? 1 : 3);
  feature.shape = Shape(extents);
  return feature;
}

}  // namespace

Info::Info(const Storage& storage, const std::string& root) : root(storage.locate(root)) {
  const std::string location = join_location(this->root, "meta/info.json");
  constexpr std::int64_t kMostBytes = 64 << 20;
  const std::string text = storage.read_whole(location, kMostBytes);
  const std::optional<Json> parsed = Json::parse(text_of_file(text, location));
  if (!parsed) throw GraphError(location + ": is not JSON");
  json = *parsed;
  const std::string version = json["codebase_version"].text().value_or("not stated");
  if (!version.starts_with("v3.")) {
    throw GraphError(fmt::format("{}: its version is {}; convert it to v3.0 with LeRobot's script",
                                 location, version));
  }
  fps = static_cast<double>(json["fps"].number().value_or(0));
  if (fps < 1e-3 || fps > 1e4) throw GraphError(location + ": its `fps` is missing or impossible");
}

std::string Info::type_of(const std::string& key) const {
  if (key == "task") return "task";
  const Json feature = json["features"][key];
  if (feature.is_null()) {
    throw GraphError(fmt::format("{} has no feature '{}'{}", root, key,
                                 suggestion(key, json["features"].keys())));
  }
  std::string type = feature["dtype"].text().value_or("");
  if (type == "string") return "text";
  std::vector<std::int64_t> extents;
  for (const Json& extent : feature["shape"].items())
    extents.push_back(
        saturate_cast<std::int64_t>(static_cast<double>(extent.number().value_or(0))));
  if ((type == "video" || type == "image") && extents.size() == 3) {
    const auto is_set = [&](const char* name) {
      return feature["info"][name].number().value_or(0) != 0;
    };
    if (is_set("is_depth_map") || is_set("video.is_depth_map"))
      type = type == "video" ? "depth" : "depth image";
    // Older datasets put the channels first.
    extents.erase(extents[0] <= 4 && extents[2] > 4 ? extents.begin() : extents.end() - 1);
  } else if (extents == std::vector<std::int64_t>{1}) {
    extents.clear();  // It is stored as a plain number.
  }
  return extents.empty() ? type : fmt::format("{} {}", type, fmt::join(extents, " "));
}

std::string Info::video_location(const std::string& key, std::int64_t chunk,
                                 std::int64_t file) const {
  std::string path = json["video_path"].text().value_or("");
  // The fields of Python's format string, as LeRobot writes them.
  for (const auto& [field, text] : {std::pair<std::string_view, std::string>("{video_key}", key),
                                    {"{chunk_index:03d}", fmt::format("{:03}", chunk)},
                                    {"{file_index:03d}", fmt::format("{:03}", file)}}) {
    if (const std::size_t place = path.find(field); place != std::string::npos)
      path.replace(place, field.size(), text);
  }
  const std::vector<std::string> parts = split(path, '/');
  if (parts.front().empty() || is_url(path) || path.find('{') != std::string::npos ||
      std::ranges::count(parts, "..") > 0)
    throw GraphError(
        root +
        ": the `video_path` of meta/info.json is not LeRobot's, or leads out of the dataset");
  return join_location(root, path);
}

TensorSpec Feature::spec() const {
  if (kind == Kind::text || kind == Kind::task) return text_spec();
  const bool is_picture = kind >= Kind::image;
  if (offsets.empty()) return {dtype, shape, is_picture ? "HWC" : ""};
  return {dtype, shape.with_outer(std::ssize(offsets)), is_picture ? "FHWC" : ""};
}

std::vector<Feature> features_of(const BoundNode& node) {
  const std::vector<std::string> keys = node.list<std::string>("keys");
  const std::vector<std::string> types = node.list<std::string>("types");
  if (keys.empty()) throw GraphError("argument 'keys' is empty");
  if (types.size() != keys.size())
    throw GraphError(fmt::format("there are {} types for {} keys", types.size(), keys.size()));
  std::map<std::string, Window> windows = windows_of(*node.schema, node.vertex);
  std::vector<Feature> features;
  for (const std::string& key : keys) {
    if (std::ranges::count(keys, key) > 1)
      throw GraphError(fmt::format("'{}' is in 'keys' twice", key));
    Feature& feature = features.emplace_back(feature_of(key, types[features.size()]));
    feature.offsets = windows[key].offsets;
    feature.counts_seconds = windows[key].counts_seconds;
    if (!feature.offsets.empty() && (feature.kind == Kind::text || feature.kind == Kind::task))
      throw GraphError(fmt::format("'{}' is a text, and so can have no window", key));
  }
  return features;
}

std::vector<std::string> name_outputs(const Schema& schema, const Vertex& vertex) {
  const std::map<std::string, Window> windows = windows_of(schema, vertex);
  std::vector<std::string> names = texts_in(schema, vertex, "keys");
  for (const std::string& key : std::vector(names)) {
    if (windows.contains(key)) names.push_back(key + "_is_pad");
  }
  return names;
}

std::vector<std::int64_t> frame_offsets(const Feature& feature, double fps) {
  constexpr double kToleranceSeconds = 1e-4;  // LeRobot's default.
  std::vector<std::int64_t> frames;
  for (const double offset : feature.offsets) {
    const double exact = feature.counts_seconds ? offset * fps : offset;
    frames.push_back(std::llround(exact));
    if (std::abs(exact - static_cast<double>(frames.back())) > kToleranceSeconds * fps) {
      throw GraphError(
          fmt::format("the offset {} s of '{}' lies between two frames, at {} a second", offset,
                      feature.key, fps));
    }
  }
  if (frames.empty()) frames.push_back(0);
  return frames;
}

}  // namespace headrace::lerobot

#include "operators/readers/shards/shipped_counts.h"

#include <fmt/format.h>

#include "core/file.h"
#include "core/limits.h"
#include "core/system/json.h"
#include "operators/readers/shards/indexer.h"

namespace headrace {
namespace {

constexpr std::int64_t kLargestDescriptionBytes = 512 << 20;
constexpr int kMostDescriptions = 1000;

std::optional<std::int64_t> count_in(const Json& value) {
  const long double count = value.number().value_or(-1);
  if (count < 0 || count > limits::kShardMembers) return std::nullopt;
  return static_cast<std::int64_t>(count);
}

}  // namespace

std::vector<CountedShard> read_wids_description(const Storage& storage,
                                                const std::string& location) {
  std::vector<CountedShard> shards;
  int described = 0;
  // A description lists shards, and may hold or name further descriptions.
  const auto add = [&](const auto& self, Json description, std::string file) -> void {
    if (++described > kMostDescriptions)
      throw FileError(location, fmt::format("names over {} descriptions", kMostDescriptions));
    if (const std::optional<std::string> source = description["source_url"].text())
      file = storage.locate(join_location(parent_location(file), *source));
    if (description.is_null() || description.has("source_url"))
      description =
          Json::parse(storage.read_whole(file, kLargestDescriptionBytes)).value_or(Json());
    if (!description["shardlist"].is_list() && !description["datasets"].is_list())
      throw FileError(file, "is not JSON with a `shardlist`, as wids writes it");
    const std::string base = description["base"].text().value_or(parent_location(file));
    for (const Json& shard : description["shardlist"].items()) {
      const std::optional<std::string> url = shard["url"].text();
      if (!url) throw FileError(file, fmt::format("shard {} has no `url`", shards.size()));
      shards.push_back({storage.locate(join_location(base, *url)), count_in(shard["nsamples"])});
    }
    if (std::ssize(shards) > limits::kShards)
      throw FileError(location, fmt::format("names over {} shards", limits::kShards));
    for (const Json& inner : description["datasets"].items()) self(self, inner, file);
  };
  add(add, Json(), location);
  if (shards.empty()) throw FileError(location, "lists no shard");
  return shards;
}

std::optional<std::int64_t> read_img2dataset_count(const Storage& storage,
                                                   const std::string& shard) {
  constexpr std::string_view kExtension = ".tar";
  // It names its shards by their numbers alone, so no other dataset is asked for such files.
  const std::string_view name = name_in_folder(shard);
  if (name.size() <= kExtension.size() ||
      name.substr(std::min(name.find_first_not_of("0123456789"), name.size())) != kExtension)
    return std::nullopt;
  const std::optional<std::string> text =
      read_if_there(storage, with_ending(shard, kExtension.size(), "_stats.json"), 16 << 20);
  return count_in(Json::parse(text.value_or("")).value_or(Json())["successes"]);
}

}  // namespace headrace

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "storage/storage.h"

// The counts of samples that come with WebDataset's shards.
namespace headrace {

struct CountedShard {
  std::string location{};
  std::optional<std::int64_t> count{};
};

// The shards that a description in the JSON of `wids` lists. Throws FileError.
std::vector<CountedShard> read_wids_description(const Storage& storage,
                                                const std::string& location);

// From the `00000_stats.json` that img2dataset writes beside `00000.tar`, if there is one.
std::optional<std::int64_t> read_img2dataset_count(const Storage& storage,
                                                   const std::string& shard);

}  // namespace headrace

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/file.h"
#include "graph/checkpoint.h"

namespace headrace {

// How records become a file.
struct ShardFormat {
  std::string extension{};
  // Of a file with that many records. Its length must not depend on the count.
  std::function<std::string(std::int64_t records)> header = [](std::int64_t) { return ""; };
  std::string trailer{};
};

// Writes a stream of records into numbered shards, each of which appears whole or not at all. A
// shard holds fixed places of an epoch's order, so its contents do not depend on the batch size or
// on where a job was interrupted. All members throw Error.
class ShardWriter {
 public:
  // Refuses a folder that holds the shards of another job, or that one is writing.
  ShardWriter(std::filesystem::path folder, ShardFormat format, std::int64_t places_per_shard,
              const JobIdentity& job);

  // The start of the first shard that is missing.
  Position first_missing() const;
  // The starts of the shards that were written without some of their samples, in order.
  std::vector<Position> incomplete() const;

  // Drops the shard that is being written, and goes on at `position`, which must not lie past
  // `first_missing`. If it `mends`, the incomplete shards that start from there on are replaced.
  void start(Position position, bool mends);
  // In stream order. Records of shards that are kept are dropped.
  void write(Position place, std::string_view record, bool is_replacement);
  // Completes every shard that ends at or before `next`.
  void reach(Position next);

 private:
  std::filesystem::path path_of(std::int64_t shard) const;
  // An empty file that stands beside a shard for as long as that is incomplete.
  std::filesystem::path marker_of(std::int64_t shard) const;
  std::int64_t shard_at(Position position) const;
  Position start_of(std::int64_t shard) const;
  void claim_folder(const JobIdentity& job) const;
  void open_shard(std::int64_t shard, bool may_replace);
  DraftFile& draft();
  void publish();

  std::filesystem::path folder_;
  FileDescriptor lock_;
  ShardFormat format_;
  std::int64_t places_per_shard_;
  std::int64_t places_per_epoch_;
  std::int64_t shards_per_epoch_;
  bool mends_ = false;
  std::int64_t shard_ = 0;
  bool keeps_shard_ = false;
  std::int64_t records_ = 0;
  bool has_replacement_ = false;
  std::optional<DraftFile> draft_;
};

}  // namespace headrace

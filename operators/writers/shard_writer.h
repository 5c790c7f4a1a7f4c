#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/file.h"
#include "graph/checkpoint.h"

namespace headrace {

// How records become a file.
struct ShardFormat {
  std::string extension{};
  // Returns the header of a file with that many records. Its length must not depend on the count,
  // since it is written first and overwritten when the count is known.
  std::function<std::string(std::int64_t records)> header = [](std::int64_t) { return ""; };
  std::string trailer{};
  // If set, a second file with that extension is made from the sizes of the records.
  std::string index_extension{};
  std::function<std::string(std::span<const std::int64_t> record_bytes)> index{};
};

// Writes a stream of records into numbered shards, each of which appears whole or not at all. A
// shard holds fixed places of an epoch's order, so its contents do not depend on the batch size or
// on where a job was interrupted. All members throw Error.
//
// For example, with 2500 samples and 1000 places a shard, the shards 0, 1 and 2 hold the places 0
// to 999, 1000 to 1999 and 2000 to 2499 of epoch 0, and shard 3 starts epoch 1. If place 1200 is
// skipped, shard 1 has 999 records and counts as incomplete, and no other shard changes.
class ShardWriter {
 public:
  // Refuses a folder that holds the shards of another job, or that another writer is using.
  ShardWriter(std::filesystem::path folder, ShardFormat format, std::int64_t places_per_shard,
              const JobIdentity& job);

  // The start of the first shard that is missing.
  Position first_missing() const;
  // The starts of the shards in which a sample was skipped or replaced, in order.
  std::vector<Position> incomplete() const;

  // Drops the shard that is being written, and goes on at `position`, which must not lie past
  // `first_missing`. Shards that exist are kept. But if `mends` is set, the incomplete ones that
  // start at or after `position` are written again.
  void start(Position position, bool mends);
  // Call it in the stream's order. A record is dropped if its shard exists and is being kept.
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
  std::vector<std::int64_t> record_bytes_;  // Only for a format with an index.
  bool has_replacement_ = false;
  std::optional<DraftFile> draft_;
};

}  // namespace headrace

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/system/secrets.h"
#include "formats/records/shard_format.h"
#include "graph/bound_node.h"
#include "graph/order/epoch_draw.h"
#include "operators/readers/listing/left_out.h"
#include "storage/cache/held_file.h"
#include "storage/storage.h"

namespace headrace {

// The shards that a reader's `paths` name, and the records in them.
class ShardSet {
 public:
  ShardSet(const BoundNode& node, const Storage& storage, Cancellation cancellation,
           const ShardKind& kind);

  std::size_t size() const { return shards_.size(); }
  // Its location, for messages.
  std::string name(std::size_t shard) const {
    return without_secrets(shards_[shard].object.location);
  }
  // For the members that a reader passes over.
  LeftOut& left_out() { return left_out_; }

  // Indexes all shards in parallel, or takes their indexes from the cache. `take` keeps what it
  // needs, and returns the number of records. Throws MachineError, with the room that the set
  // needs, if its compressed shards do not fit the cache.
  using Take = std::function<std::int64_t(std::size_t shard, std::vector<ShardIndex::Member>)>;
  void index(const Take& take);

  // The rest need the index.
  struct Place {
    std::size_t shard;
    std::int64_t record;
  };
  Place find(std::int64_t record) const;
  std::int64_t record_count() const { return ends_.back(); }
  // Of the names and sizes of all members.
  std::string fingerprint() const;
  bool has_urls() const;
  // From the reader's `weights`. Empty if it has none.
  Weights weights() const;
  // All the entries that were left out.
  std::int64_t ignored_entries() const { return ignored_entries_; }
  // Its bytes, which are unpacked ones if it is compressed. A job may have a million shards, so
  // they are opened for each sample.
  std::shared_ptr<const File> open(std::size_t shard) const;

 private:
  struct Shard {
    StoredObject object{};
    std::int32_t path = 0;  // Which of `paths` named it.
    std::string fingerprint{};
    std::string head_hash{};
    // Compressed data has no random access, so a copy in the cache stands in for it.
    std::shared_ptr<HeldFile> unpacked{};
    bool is_filled = false;
    std::int64_t refused_bytes = 0;  // Of such a copy, if the cache had no room for it.
  };

  ByteSource source_of(const Shard& shard, std::shared_ptr<const File> file,
                       std::int64_t block_bytes) const;
  std::string index_name(const Shard& shard) const;
  // Also keeps what the cache has of the shard from being evicted.
  void probe(Shard& shard) const;
  std::vector<ShardIndex::Member> members_of(const Shard& shard) const;
  [[noreturn]] void refuse(const std::string& shortage, std::int64_t other_readers_bytes) const;

  const BoundNode& node_;
  const Storage& storage_;
  Cancellation cancellation_;
  const ShardKind& kind_;
  LeftOut left_out_;
  std::int64_t ignored_entries_ = 0;
  std::vector<Shard> shards_;
  std::vector<std::int64_t> ends_;  // The records in each shard and those before it.
};

}  // namespace headrace

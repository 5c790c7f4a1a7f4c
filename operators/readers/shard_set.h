#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/bound_node.h"
#include "operators/readers/epoch_draw.h"
#include "operators/readers/shard_format.h"
#include "operators/storage/storage.h"

namespace headrace {

// The shards that a reader's `paths` name, and the records in them.
class ShardSet {
 public:
  ShardSet(const BoundNode& node, const Storage& storage, const ShardKind& kind);

  std::size_t size() const { return shards_.size(); }
  const StoredObject& object(std::size_t shard) const { return shards_[shard].object; }

  // Indexes all shards in parallel, or takes their indexes from the cache. `take` keeps what it
  // needs, and returns the number of records.
  using Take = std::function<std::int64_t(std::size_t shard, std::vector<ShardIndex::Member>)>;
  void index(const Take& take);

  // The rest need the index.
  struct Place {
    std::size_t shard;
    std::int64_t record;
  };
  Place find(std::int64_t record) const;
  std::int64_t record_count() const { return ends_.back(); }
  std::string fingerprint() const;
  bool has_urls() const;
  // From the reader's `weights`. Empty if it has none.
  Weights weights() const;

 private:
  struct Shard {
    StoredObject object{};
    std::int32_t path = 0;  // Which of `paths` named it.
    std::string fingerprint{};
  };

  const BoundNode& node_;
  const Storage& storage_;
  const ShardKind& kind_;
  std::vector<Shard> shards_;
  std::vector<std::int64_t> ends_;  // The records in each shard and those before it.
};

}  // namespace headrace

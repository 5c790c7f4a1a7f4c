#pragma once

#include <functional>
#include <string_view>

#include "formats/parquet/blocks.h"
#include "operators/readers/shards/shard_set.h"

namespace headrace {

// The decoded blocks of a reader's Parquet files. It keeps two windows of the epoch's order, since
// the steps that are under way reach from one into the next. Thread-safe.
class BlockCache {
 public:
  struct Entry {
    parquet::DecodedBlock decoded;
    std::vector<std::uint32_t> kept_rows;  // Those that `where` keeps. Empty if it keeps all.
  };
  using Use = std::function<void(const std::shared_ptr<const Entry>&)>;

  // `shards` must outlive it.
  BlockCache(const BoundNode& node, const ShardSet& shards);

  // For Blocks::window.
  std::int64_t window() const { return window_; }

  // A key starts with the block's shard. Null unless the block is there.
  std::shared_ptr<const Entry> find(const SharedLoads::Key& key) const;
  // `stored` is a Block, and perhaps a text with a bit for each row that is kept.
  void with_block(const SharedLoads::Key& key, std::string_view stored, RecordReads& reads,
                  Use use) const;

 private:
  const ShardSet* shards_;
  std::int64_t usual_window_;
  std::int64_t window_;
  mutable SharedLoads loads_;
};

}  // namespace headrace

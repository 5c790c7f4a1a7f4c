#pragma once

#include <memory>
#include <vector>

#include "operators/readers/reader.h"
#include "operators/readers/shards/shard_set.h"

namespace headrace {

// A reader whose records lie in shards.
class ShardReader : public Reader {
 protected:
  ShardReader(const BoundNode& node, const Resources& resources, MakeIndexer* make_indexer)
      : Reader(node, resources),
        indexer_(make_indexer(node, storage())),
        shards_(node, storage(), *indexer_, cancellation()) {}

  const ShardSet& shards() const { return shards_; }
  // `counts` has the records of each shard.
  Contents contents_with(const std::vector<std::int64_t>& counts);
  // For a reader that has a row for each record. With `shuffle_window`, its shards are its blocks.
  Contents contents_of_rows();
  // Throws GraphError unless each name of `where` and `bucket_by` is in some record. `has` is asked
  // with a shard's findings and a name's number.
  void check_names_exist(const std::function<bool(std::string_view, std::size_t)>& has) const;

 private:
  std::unique_ptr<Indexer> indexer_;
  ShardSet shards_;
};

}  // namespace headrace

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "operators/readers/shards/indexer.h"
#include "storage/cache/held_file.h"

namespace headrace {

// A file that a reader's `paths` name.
struct Shard {
  // It leaves the location alone, which other threads may be reading.
  void note(std::int64_t size_bytes, std::string version) {
    object.size_bytes = size_bytes;
    object.version = std::move(version);
  }

  StoredObject object{};        // It has only its location until it is probed.
  std::int32_t path = 0;        // Which of `paths` named it.
  std::string shipped_index{};  // DALI's, if an argument names one.
  std::uint64_t identity = 0;
  std::string companion_version{};
  std::string head_hash{};  // Of its first bytes. Empty if only a listing has told of it.
  // Compressed data has no random access, so a copy in the cache stands in for it.
  std::shared_ptr<HeldFile> unpacked{};
};

// The files of an index, which have the same names in the cache and under `index_root`:
//
//   HASH.tar       a shard's members, which serve any arguments (or .tfrecord)
//   HASH.table     its records, for one reader's arguments
//   HASH.summary   that table's summary, which is written after it
//   HASH.catalog   the summaries of all shards that some `paths` name, under `index_root` only
struct IndexFile {
  std::string name{};
  std::string bytes{};
};

// Lists a reader's shards, and indexes them one at a time. It stores nothing. The const members are
// thread-safe.
class ShardScanner {
 public:
  // The first three must outlive it.
  ShardScanner(const BoundNode& node, const Storage& storage, Indexer& indexer,
               Cancellation cancellation);

  const Indexer& indexer() const { return indexer_; }
  const std::string& root() const { return root_; }  // Empty without `index_root`.
  // Adds the entries that it leaves out to `ignored`.
  std::vector<Shard> list(FolderListings& listings, std::int64_t& ignored);

  std::string catalog_name() const;
  std::string summary_name(const Shard& shard) const { return stem_of(shard) + ".summary"; }
  std::string table_name(const Shard& shard) const { return stem_of(shard) + ".table"; }
  // Nothing if it is missing or damaged.
  std::optional<Catalog> catalog_in_root(const std::string& name) const;

  // Also keeps what the cache has of the shard from being evicted.
  void probe(Shard& shard) const;
  static bool describes(const ShardSummary& summary, const Shard& shard);
  // These two give nothing unless it describes the shard.
  std::optional<ShardSummary> summary_in_root(const Shard& shard) const;
  std::optional<ShardSummary> summary_in_cache(const Shard& shard) const;

  struct Scanned {
    ShardSummary summary{};
    std::string table{};
    std::optional<IndexFile> members{};  // Unless they were stored already.
  };
  // The shard must have been probed, and its copy filled. Throws FileError if it is bad.
  Scanned scan(const Shard& shard) const;
  // In the order in which they must be stored.
  std::vector<IndexFile> files_of(const Shard& shard, Scanned scanned) const;
  // False unless the cache has taken the table.
  bool store_in_cache(const Shard& shard, const Scanned& scanned) const;

 private:
  std::string stem_of(const Shard& shard) const;
  std::string members_name(const Shard& shard) const;
  std::optional<std::vector<ShardIndex::Member>> shipped_members(const Shard& shard,
                                                                 const ByteSource& source) const;
  std::vector<ShardIndex::Member> members_of(const Shard& shard, ShardScan& scan,
                                             const ShardScan::VisitMember& visit,
                                             std::optional<IndexFile>& file) const;

  const BoundNode& node_;
  const Storage& storage_;
  Indexer& indexer_;
  Cancellation cancellation_;
  std::string settings_;
  std::string root_;
};

// `index_root`, and what else every reader of shards has.
std::vector<ArgumentSpec> shard_arguments(const std::string& noun);
ArgumentSpec index_root_argument();
ArgumentSpec shipped_index_argument();
ArgumentSpec shuffle_window_argument(const std::string& doc);

}  // namespace headrace

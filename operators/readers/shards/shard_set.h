#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "core/system/secrets.h"
#include "operators/readers/shards/shard_scanner.h"
#include "operators/readers/shards/shared_loads.h"

namespace headrace {

// The shards that a reader's `paths` name, and the rows of their tables. It holds the summaries,
// and reads the pages of tables as samples need them. The const members are thread-safe.
//
// A shard's summary comes from the first of these that is current: the catalog under `index_root`,
// its own file there, the cache, and a scan. A shard on a server whose count the dataset ships is
// scanned only when its first sample comes.
class ShardSet {
 public:
  // The first three must outlive it. Throws MachineError, with the room that the set needs, if its
  // compressed shards do not fit the cache.
  ShardSet(const BoundNode& node, const Storage& storage, Indexer& indexer,
           Cancellation cancellation);

  std::size_t size() const { return shards_.size(); }
  // Its location, for messages.
  std::string name(std::size_t shard) const {
    return without_secrets(shards_[shard].object.location);
  }
  std::int32_t path_of(std::size_t shard) const { return shards_[shard].path; }
  // A shard that is yet to be scanned has only its count of rows. Once a job runs, ask only for a
  // shard that `with_row` has served.
  const ShardSummary& summary(std::size_t shard) const { return tables_[shard].summary; }
  // Those of all shards, which keep none.
  std::vector<float> take_lengths();

  std::string fingerprint() const;
  bool has_urls() const;
  // All the entries that were left out.
  std::int64_t ignored_entries() const { return ignored_entries_; }

  struct Place {
    std::size_t shard;
    std::int64_t row;
  };
  // Rows are numbered through all shards.
  Place find(std::int64_t row) const;
  const std::vector<std::int64_t>& row_ends() const { return ends_; }
  // Calls `use` at once, or in a later round of `reads`. The row is valid only during that call.
  void with_row(Place place, RecordReads& reads, std::function<void(std::string_view)> use) const;
  // The same for a reader's constructor, which has no sample and can wait. The shard must be
  // indexed.
  std::string row_now(Place place) const;
  // Its bytes, which are unpacked ones if it is compressed. A job may have a million shards, so
  // they are opened for each sample.
  std::shared_ptr<const File> open(std::size_t shard) const;

 private:
  enum class Home : std::uint8_t { nowhere, root, cache, memory };
  struct Table {
    ShardSummary summary;
    std::atomic<Home> home = Home::nowhere;
    std::string bytes;  // If the cache has no room.
    std::mutex mutex;   // Held while the table is made during the job.
  };

  void adopt(std::size_t shard, ShardSummary summary, Home home) const;
  void use_catalog(Catalog catalog, const FolderListings& listings);
  void look_up(std::size_t index, const FolderListings& listings) const;
  std::vector<std::size_t> shards_without_table() const;
  std::vector<std::size_t> leave_for_later(std::vector<std::size_t> unknown,
                                           const FolderListings& listings);
  void fill_copies();
  void index_all(const std::vector<std::size_t>& unknown);
  // False if another process is at it, unless it `waits`.
  bool index(std::size_t index, bool waits) const;
  void index_late(std::size_t shard) const;
  std::function<SharedLoads::Value()> start_page(std::size_t shard, std::int64_t page,
                                                 const ReadReady& ready) const;
  std::optional<TablePage> page_nearby(std::size_t shard, std::int64_t page) const;
  TablePage mend_page(std::size_t index, std::int64_t page) const;

  const BoundNode& node_;
  const Storage& storage_;
  Cancellation cancellation_;
  ShardScanner scanner_;
  std::int64_t ignored_entries_ = 0;
  bool has_shipped_counts_ = false;
  // An entry changes during the job only while its table is made, under that table's mutex.
  mutable std::vector<Shard> shards_;
  mutable std::deque<Table> tables_;
  std::vector<std::int64_t> ends_;  // The rows in each shard and those before it.
  mutable SharedLoads pages_;
};

}  // namespace headrace

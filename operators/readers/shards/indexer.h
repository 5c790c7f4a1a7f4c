#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/records/record_table.h"
#include "formats/records/shard_format.h"
#include "graph/bound_node.h"
#include "operators/readers/listing/left_out.h"
#include "storage/patterns.h"

namespace headrace {

// One shard while it is being indexed.
struct ShardScan {
  using VisitMember = std::function<void(const ShardIndex::Member&, const ByteSource&)>;

  std::string location{};
  ByteSource source{};  // Unpacked, if the shard is compressed. Its name holds no secret.
  // For an indexer that has a `kind`. `visit` may be empty. It can read each member from the source
  // that it gets, at no cost in requests.
  std::function<std::vector<ShardIndex::Member>(const VisitMember& visit)> members{};
  bool has_shipped_members = false;  // `members` has taken them from DALI's index.

  // What the indexer makes of it. It sets the summary's fingerprint, and the reader's part.
  std::vector<std::string> rows{};
  ShardSummary summary{};
  LeftOut left_out{};
};

// What one reader needs to know about its shards. ShardSet does the rest: it decides when a shard
// is indexed, and stores, checks and finds what comes of that. The const members are thread-safe.
class Indexer {
 public:
  Indexer() = default;
  Indexer(const Indexer&) = delete;
  Indexer& operator=(const Indexer&) = delete;
  virtual ~Indexer() = default;

  // What names the dataset. By default that is the reader's `paths`.
  virtual std::vector<std::string> paths(const BoundNode& node) const {
    return node.list<std::string>("paths");
  }
  // The shards that one entry of `paths` stands for.
  virtual std::vector<std::string> find(FolderListings& listings, const std::string& pattern,
                                        LeftOut& left_out) = 0;
  // All but the shard that a table depends on. It must change when the form of the rows does.
  virtual std::string settings() const = 0;
  // A SampleError or a FileError says that the shard is bad.
  virtual void index(ShardScan& scan) const = 0;

  // For shards that have members, and may be compressed.
  virtual const ShardKind* kind() const { return nullptr; }
  // For a shard that is two files. It changes when the second does.
  virtual std::string companion_version(const std::string& /*location*/) const { return ""; }
  // The number of rows, if the dataset says it somewhere.
  virtual std::optional<std::int64_t> shipped_count(const std::string& /*location*/) const {
    return std::nullopt;
  }
};

// `storage` must outlive the indexer, and so must `node`.
using MakeIndexer = std::unique_ptr<Indexer>(const BoundNode& node, const Storage& storage);
MakeIndexer make_lerobot_indexer, make_parquet_indexer, make_tfrecord_indexer, make_token_indexer,
    make_video_indexer, make_webdataset_indexer;

// The operator's name and the values of those arguments, for Indexer::settings.
std::string settings_of(const BoundNode& node, const std::vector<std::string>& arguments);

// Tools for shards put files with these extensions beside them.
const std::vector<std::string>& sidecar_extensions();

// Nothing if it is missing, or if the server does not say whether it is.
std::optional<std::string> read_if_there(const Storage& storage, const std::string& location,
                                         std::int64_t limit_bytes);

// Its reads are as large as suits a scan of all of it. `file` may be an unpacked copy.
ByteSource source_of(std::shared_ptr<const File> file, const std::string& location,
                     Cancellation cancellation);

}  // namespace headrace

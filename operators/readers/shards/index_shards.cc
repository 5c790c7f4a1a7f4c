#include "operators/readers/shards/index_shards.h"

#include <map>

#include "core/file.h"
#include "core/hash.h"
#include "formats/records/row_codec.h"
#include "graph/plan.h"
#include "graph/serialize.h"
#include "operators/families.h"
#include "operators/job_services.h"

namespace headrace {
namespace {

constexpr const char* kIndexShardsOp = "index_shards";

// Null for an operator that reads no shards.
MakeIndexer* indexer_for(const std::string& op) {
  static const std::map<std::string, MakeIndexer*> makers = {
      {"readers.lerobot", make_lerobot_indexer},   {"readers.parquet", make_parquet_indexer},
      {"readers.tfrecord", make_tfrecord_indexer}, {"readers.tokens", make_token_indexer},
      {"readers.video", make_video_indexer},       {"readers.webdataset", make_webdataset_indexer}};
  return makers.contains(op) ? makers.at(op) : nullptr;
}

// Its data paths are arguments of the outer vertex, where the planner can see them.
BoundNode reader_within(const BoundNode& node, const SchemaSet& schemas) {
  Graph graph = deserialize(node.text("reader"));
  if (graph.vertices.size() != 1 || indexer_for(graph.vertices[0].op) == nullptr)
    throw GraphError("argument 'reader' must be a graph of one reader of shards");
  for (const auto& [name, value] : node.vertex.arguments) {
    if (node.spec(name).location) graph.vertices[0].arguments[name] = value;
  }
  return make_plan(std::move(graph), schemas, {.optimize = false}).vertices.at(0);
}

class IndexShards final : public Operator, public Source {
 public:
  IndexShards(const BoundNode& node, const Resources& resources)
      : reader_(reader_within(node, *resources.services->schemas)),
        storage_(storage_of(resources)),
        indexer_(indexer_for(reader_.vertex.op)(reader_, storage_)),
        scanner_(reader_, storage_, *indexer_, Cancellation(resources.cancelled)),
        catalog_name_(scanner_.catalog_name()) {
    FolderListings listings(storage_);
    shards_ = scanner_.list(listings, dataset_.ignored_entries);
    cuts_ = listings.page_ends();
    Hasher hasher;
    for (const Shard& shard : shards_) hasher.add_number(static_cast<std::int64_t>(shard.identity));
    dataset_.size = std::ssize(shards_);
    dataset_.fingerprints = {hasher.hex()};
  }

  const Source* as_source() const override { return this; }
  const Dataset& dataset() const override { return dataset_; }

  void run(SampleContext& sample) const override try {
    Shard shard = shards_[sample.sample_id()];
    scanner_.probe(shard);
    const bool has_root = !scanner_.root().empty();
    std::optional<ShardSummary> summary =
        has_root ? scanner_.summary_in_root(shard) : scanner_.summary_in_cache(shard);
    IndexedShard result{catalog_name_};
    result.was_current = summary && (!has_root || has_sound_table(shard, *summary));
    if (!result.was_current) {
      if (shard.object.version.empty())
        throw FileError(shard.object.location,
                        "has no ETag or date that would show an index to be current");
      if (shard.unpacked) shard.unpacked->fill();
      ShardScanner::Scanned scanned = scanner_.scan(shard);
      summary = scanned.summary;
      if (!has_root && !scanner_.store_in_cache(shard, scanned))
        throw Error("the cache has no room for the index; give the reader an `index_root`");
      if (has_root) result.files = scanner_.files_of(shard, std::move(scanned));
    }
    result.catalog.shards = {*std::move(summary)};
    if (sample.sample_id() == 0) result.catalog.listing_cuts = cuts_;
    sample.set_output(0, result.serialize());
  } catch (const FileError& error) {
    throw SampleError(error.what());
  }

 private:
  bool has_sound_table(const Shard& shard, const ShardSummary& summary) const {
    const std::int64_t pages =
        (summary.row_count + summary.rows_per_page - 1) / summary.rows_per_page;
    const std::int64_t size = summary.page_bytes;
    const std::string table =
        read_if_there(storage_, join_location(scanner_.root(), scanner_.table_name(shard)),
                      pages * size)
            .value_or("");
    bool is_sound = std::ssize(table) == pages * size;
    for (std::int64_t page = 0; is_sound && page < pages; ++page)
      is_sound = TablePage::parse(std::string_view(table).substr(page * size, size), summary, page)
                     .has_value();
    return is_sound;
  }

  BoundNode reader_;
  Storage storage_;
  std::unique_ptr<Indexer> indexer_;
  ShardScanner scanner_;
  std::string catalog_name_;
  std::vector<Shard> shards_;
  std::vector<std::string> cuts_;
  Dataset dataset_;
};

// It comes from a node, and must not lead out of the root.
std::string checked_name(std::string_view name) {
  if (name.empty() || name.starts_with('.') || escape_url(name) != name)
    throw Error("a file of the index has an impossible name");
  return std::string(name);
}

}  // namespace

std::optional<Graph> indexing_graph(const Vertex& reader, const SchemaSet& schemas) {
  if (indexer_for(reader.op) == nullptr) return std::nullopt;
  Vertex inner = reader;
  Vertex outer{
      .name = reader.name, .op = kIndexShardsOp, .where = reader.where, .place = reader.place};
  for (const ArgumentSpec& spec : schemas.at(kIndexShardsOp)->arguments) {
    if (spec.location && inner.arguments.contains(spec.name))
      outer.arguments.insert(inner.arguments.extract(spec.name));
  }
  outer.arguments["reader"] = serialize({{inner}, {{"first", {0, 0}}}});
  return Graph{{outer}, {{"index", {0, 0}}}};
}

std::string IndexedShard::serialize() const {
  RowWriter out;
  out.add_text(catalog_name).add_text(catalog.serialize()).add(was_current ? 1 : 0);
  for (const auto& [name, bytes] : files) out.add_text(name).add_text(bytes);
  return std::move(out.bytes);
}

IndexedShard IndexedShard::parse(std::string_view sample) {
  RowReader in(sample);
  IndexedShard shard{checked_name(in.text()), Catalog::parse(in.text()).value_or(Catalog()),
                     in.number() == 1};
  if (shard.catalog.shards.size() != 1) throw Error("a shard's summary is damaged");
  while (!in.is_over()) shard.files.push_back({checked_name(in.text()), std::string(in.text())});
  return shard;
}

void add_index_shards_operator(Registry& registry) {
  registry.add<IndexShards>({
      .name = kIndexShardsOp,
      .doc = "What `headrace index` runs. Each sample is the index of one of a reader's shards.",
      .arguments = {arg::text("reader", "A serialized graph of that reader alone.").required(),
                    arg::texts("paths", "The reader's.").location(),
                    arg::text("file_root", "The reader's.").location(),
                    arg::text("file_list", "The reader's.").location(),
                    arg::text("index_root", "The reader's.").location(),
                    arg::texts("index_paths", "The reader's.").location()},
      .role = Role::reader,
      .needs_whole_steps = true,
      .infer =
          [](const BoundNode&) {
            return std::vector<TensorSpec>{{DType::uint8, {kVaries}}};
          },
  });
}

}  // namespace headrace

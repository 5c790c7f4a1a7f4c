#include "operators/readers/shards/shard_scanner.h"

#include <fmt/format.h>

#include "core/file.h"
#include "core/hash.h"
#include "core/limits.h"
#include "core/system/log.h"
#include "formats/records/buffered_source.h"
#include "formats/records/compression.h"
#include "operators/readers/reader.h"

namespace headrace {
namespace {

constexpr std::int64_t kHeaderBlockBytes = 4096;

std::optional<ShardSummary> summary_for(const Shard& shard, std::optional<Catalog> catalog) {
  if (!catalog || catalog->shards.size() != 1 ||
      !ShardScanner::describes(catalog->shards[0], shard))
    return std::nullopt;
  return std::move(catalog->shards[0]);
}

// Where DALI's tools are usually told to put the index of a shard.
std::vector<std::string> usual_index_locations(const std::string& location) {
  std::vector<std::string> locations = {with_ending(location, 0, ".idx")};
  if (const std::size_t extension = extension_of(location).size(); extension > 0)
    locations.push_back(with_ending(location, extension, ".idx"));
  return locations;
}

}  // namespace

ShardScanner::ShardScanner(const BoundNode& node, const Storage& storage, Indexer& indexer,
                           Cancellation cancellation)
    : node_(node),
      storage_(storage),
      indexer_(indexer),
      cancellation_(cancellation),
      settings_(indexer.settings()),
      root_(node.has("index_root") ? storage.locate(node.text("index_root")) : "") {}

std::vector<Shard> ShardScanner::list(FolderListings& listings, std::int64_t& ignored) {
  std::vector<Shard> shards;
  for (std::int32_t path = 0; const std::string& pattern : indexer_.paths(node_)) {
    LeftOut beside;
    std::vector<std::string> locations = indexer_.find(listings, pattern, beside);
    if (shards.empty()) shards.reserve(locations.size());
    for (std::string& location : locations) {
      cancellation_.check();
      // The names of the index's files already tell one S3 service from another.
      const std::uint64_t identity =
          is_in_bucket(location) ? hash64(location) : hash64(storage_.identity_of(location));
      shards.push_back({.object = {std::move(location)}, .path = path, .identity = identity});
    }
    ignored += beside.report(pattern);
    ++path;
  }
  if (!node_.has("index_paths")) return shards;
  std::vector<std::string> indexes;
  for (const std::string& pattern : node_.list<std::string>("index_paths"))
    std::ranges::move(expand_braces(pattern), std::back_inserter(indexes));
  if (indexes.size() != shards.size()) {
    log_warning(fmt::format("{}: ignoring its {} index_paths, since there are {} shards",
                            node_.vertex.describe(), indexes.size(), shards.size()));
    return shards;
  }
  for (std::size_t index = 0; Shard & shard : shards)
    shard.shipped_index = storage_.locate(indexes[index++]);
  return shards;
}

std::string ShardScanner::catalog_name() const {
  Hasher hasher;
  hasher.add_text(settings_);
  for (const std::string& pattern : indexer_.paths(node_))
    hasher.add_text(storage_.identity_of(join_location(storage_.locate(pattern), "catalog")));
  return hasher.hex() + ".catalog";
}

std::string ShardScanner::stem_of(const Shard& shard) const {
  return cache_name(fmt::format("{} {}", settings_, storage_.identity_of(shard.object.location)));
}

std::string ShardScanner::members_name(const Shard& shard) const {
  return fmt::format("{}.{}", cache_name(storage_.identity_of(shard.object.location)),
                     indexer_.kind()->name);
}

std::optional<Catalog> ShardScanner::catalog_in_root(const std::string& name) const {
  if (root_.empty()) return std::nullopt;
  return Catalog::parse(
      read_if_there(storage_, join_location(root_, name), limits::kTensorBytes).value_or(""));
}

void ShardScanner::probe(Shard& shard) const {
  std::string head;
  const StoredObject object = storage_.probe(shard.object.location, head);
  shard.note(object.size_bytes, object.version);
  shard.head_hash = cache_name(head);
  shard.companion_version = indexer_.companion_version(object.location);
  storage_.cache().note_use(Shelf::shard_indexes, table_name(shard));
  const ShardKind* kind = indexer_.kind();
  if (kind == nullptr || kind->starts_plainly(head) || !looks_compressed(head)) return;
  const auto make = [this, object, head](const HeldFile::Write& write) {
    ByteSource source =
        source_of(storage_.open(object, Storage::Reuse::never), object.location, cancellation_);
    source.block_bytes = 8 << 20;
    decompress(source, head, write);
  };
  shard.unpacked = std::make_shared<HeldFile>(
      storage_.cache(),
      HeldFile::Origin{.name = object.location,
                       .location = storage_.identity_of(object.location),
                       .version = fmt::format("{} {} {}", object.size_bytes, object.version, head),
                       .may_reuse = !object.version.empty(),
                       .make = make,
                       .cancellation = cancellation_});
}

bool ShardScanner::describes(const ShardSummary& summary, const Shard& shard) {
  return summary.identity == shard.identity && summary.size_bytes == shard.object.size_bytes &&
         !summary.version.empty() && summary.version == shard.object.version &&
         summary.companion_version == shard.companion_version &&
         (shard.head_hash.empty() || hash64(shard.head_hash) == summary.head_hash);
}

std::optional<ShardSummary> ShardScanner::summary_in_root(const Shard& shard) const {
  return summary_for(shard, catalog_in_root(summary_name(shard)));
}

std::optional<ShardSummary> ShardScanner::summary_in_cache(const Shard& shard) const {
  if (!storage_.cache().note_use(Shelf::shard_indexes, table_name(shard))) return std::nullopt;
  return summary_for(shard,
                     storage_.cache().find<Catalog>(Shelf::shard_indexes, summary_name(shard)));
}

// A local shard is scanned about as fast as an index of it is checked.
std::optional<std::vector<ShardIndex::Member>> ShardScanner::shipped_members(
    const Shard& shard, const ByteSource& source) const {
  const bool is_named = !shard.shipped_index.empty();
  const std::string& location = shard.object.location;
  // A signature for one object would not open its neighbour.
  const bool has_neighbours = query_of(location).empty() || has_shared_signature(location);
  if (shard.unpacked || !(is_named || (is_url(location) && has_neighbours))) return std::nullopt;
  for (const std::string& index :
       is_named ? std::vector{shard.shipped_index} : usual_index_locations(location)) {
    const std::optional<std::string> text =
        read_if_there(storage_, index, limits::kSampleFileBytes);
    if (!text && !is_named) continue;
    if (auto members = indexer_.kind()->members_from_index(text.value_or(""), source))
      return members;
    log_warning(fmt::format(
        "{}: {}, so the shard is read to index it", index,
        text ? "is not a whole and current index of " + source.name : "cannot be read"));
  }
  return std::nullopt;
}

std::vector<ShardIndex::Member> ShardScanner::members_of(const Shard& shard, ShardScan& scan,
                                                         const ShardScan::VisitMember& visit,
                                                         std::optional<IndexFile>& file) const {
  BufferedSource buffered(scan.source);
  ByteSource source = scan.source;
  source.block_bytes = kHeaderBlockBytes;
  source.read = [&](std::int64_t offset, std::span<std::byte> into) {
    buffered.view(offset, std::ssize(into)).copy(reinterpret_cast<char*>(into.data()), into.size());
  };
  const std::string name = members_name(shard);
  const StoredObject& object = shard.object;
  const std::string version = fmt::format("{} {} {}", source.size, object.version, shard.head_hash);
  const auto if_current = [&](std::optional<ShardIndex> index) {
    const bool is_current = index && index->version == version && !object.version.empty();
    return is_current ? std::optional(std::move(index->members)) : std::nullopt;
  };
  std::optional<std::vector<ShardIndex::Member>> members;
  if (!root_.empty()) {
    members = if_current(ShardIndex::parse(
        read_if_there(storage_, join_location(root_, name), limits::kTensorBytes).value_or("")));
  }
  if (!members) members = if_current(storage_.cache().find<ShardIndex>(Shelf::shard_indexes, name));
  if (!members && !visit) {
    members = shipped_members(shard, scan.source);
    scan.has_shipped_members = members.has_value();
  }
  if (members) {
    if (visit) std::ranges::for_each(*members, [&](const auto& member) { visit(member, source); });
    return *std::move(members);
  }
  ShardIndex index{version,
                   indexer_.kind()->find_members(source, [&](const ShardIndex::Member& member) {
                     if (visit) visit(member, source);
                   })};
  file = {name, index.serialize()};
  return std::move(index.members);
}

ShardScanner::Scanned ShardScanner::scan(const Shard& shard) const {
  const StoredObject& object = shard.object;
  std::shared_ptr<const File> file = shard.unpacked;
  if (!file) file = storage_.open(object, Storage::Reuse::never);
  Scanned scanned;
  ShardScan scan{object.location, source_of(std::move(file), object.location, cancellation_)};
  scan.members = [&](const ShardScan::VisitMember& visit) {
    return members_of(shard, scan, visit, scanned.members);
  };
  try {
    indexer_.index(scan);
  } catch (const SampleError& error) {
    throw FileError(object.location, error.what());
  }
  if (std::ssize(scan.rows) > limits::kShardMembers)
    throw FileError(object.location, fmt::format("has over {} records", limits::kShardMembers));
  ShardSummary& summary = scanned.summary = std::move(scan.summary);
  summary.identity = shard.identity;
  summary.size_bytes = object.size_bytes;
  summary.version = object.version;
  summary.companion_version = shard.companion_version;
  summary.head_hash = hash64(shard.head_hash);
  summary.is_packed = shard.unpacked != nullptr;
  summary.left_out = scan.left_out.serialize();
  scanned.table = write_table(std::move(scan.rows), summary);
  return scanned;
}

std::vector<IndexFile> ShardScanner::files_of(const Shard& shard, Scanned scanned) const {
  std::vector<IndexFile> files;
  if (scanned.members) files.push_back(*std::move(scanned.members));
  files.push_back({table_name(shard), std::move(scanned.table)});
  files.push_back({summary_name(shard), Catalog{{std::move(scanned.summary)}}.serialize()});
  return files;
}

bool ShardScanner::store_in_cache(const Shard& shard, const Scanned& scanned) const {
  DiskCache& cache = storage_.cache();
  if (scanned.members)
    cache.write(Shelf::shard_indexes, scanned.members->name, scanned.members->bytes);
  if (!cache.write(Shelf::shard_indexes, table_name(shard), scanned.table)) return false;
  cache.store(Shelf::shard_indexes, summary_name(shard), Catalog{{scanned.summary}});
  return true;
}

std::vector<ArgumentSpec> shard_arguments(const std::string& noun) {
  std::vector<ArgumentSpec> arguments = path_arguments(noun);
  arguments.push_back(index_root_argument());
  return arguments;
}

ArgumentSpec index_root_argument() {
  return arg::text("index_root", "The folder or URL where `headrace index` puts the index.")
      .location();
}

ArgumentSpec shipped_index_argument() {
  return arg::texts("index_paths", "DALI's index of each shard, which spares reading the shard.")
      .location();
}

ArgumentSpec shuffle_window_argument(const std::string& doc) {
  return arg::integer("shuffle_window", doc).within(0, limits::kShards);
}

}  // namespace headrace

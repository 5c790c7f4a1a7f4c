#include "operators/readers/shards/shard_set.h"

#include <fmt/format.h>

#include <numeric>

#include "core/file.h"
#include "core/hash.h"
#include "core/system/log.h"
#include "core/system/parallel.h"
#include "formats/records/compression.h"
#include "operators/readers/listing/path_search.h"
#include "storage/disk_cache.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

// A local index reads little more than the headers, while a request to a server costs as much as
// megabytes do.
constexpr std::int64_t kLocalBlockBytes = 4096;
constexpr std::int64_t kStreamingBlockBytes = 8 << 20;

// Tools for shards put these beside them.
const std::vector<std::string>& sidecar_extensions() {
  static const std::vector<std::string> extensions = {
      ".idx", ".index", ".tfindex", ".tfidx", ".json", ".yaml", ".yml",    ".txt",  ".pbtxt",
      ".md",  ".csv",   ".parquet", ".crc",   ".md5",  ".sha1", ".sha256", ".lock", ".log"};
  return extensions;
}

// The same for every working folder, and another for each S3 service.
std::string name_in_cache(const StoredObject& object, const Storage& storage) {
  return cache_name(is_url(object.location) ? storage.url_of(object.location)
                                            : fs::absolute(object.location).string());
}

std::optional<ShardIndex> cached_index(const std::string& name, const std::string& version) {
  try {
    auto index = ShardIndex::parse(read_file(cache_folder() / "indexes" / name, INT64_MAX));
    return index && index->version == version ? std::move(index) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void cache_index(const std::string& name, const ShardIndex& index) {
  static std::atomic<bool> has_warned = false;
  try {
    fs::create_directories(cache_folder() / "indexes");
    write_file_atomically(cache_folder() / "indexes" / name, index.serialize());
  } catch (const std::exception& error) {
    if (!has_warned.exchange(true))
      log_warning(fmt::format("indexes will be built again at every start: {}", error.what()));
  }
}

}  // namespace

ShardSet::ShardSet(const BoundNode& node, const Storage& storage, Cancellation cancellation,
                   const ShardKind& kind)
    : node_(node), storage_(storage), cancellation_(cancellation), kind_(kind) {
  for (std::int32_t path = 0; const std::string& pattern : node.list<std::string>("paths")) {
    LeftOut beside;
    for (std::string& location :
         search_path(storage, pattern, {kind.file_filters, sidecar_extensions()}, beside))
      shards_.push_back({{std::move(location)}, path});
    ignored_entries_ += beside.report(pattern);
    ++path;
  }
}

// The shard's bytes for indexing, which are unpacked first if they are compressed.
ByteSource ShardSet::open(Shard& shard, const std::string& head) const {
  const StoredObject& object = shard.object;
  ByteSource source{object.location, object.size_bytes, kStreamingBlockBytes,
                    [this, &object](std::int64_t offset, std::span<std::byte> destination) {
                      storage_.read_once(object, offset, destination);
                    },
                    cancellation_};
  if (kind_.starts_plainly(head) || !looks_compressed(head)) {
    if (!is_url(object.location)) source.block_bytes = kLocalBlockBytes;
    return source;
  }
  shard.unpacked = std::make_unique<UnpackedShard>(
      std::move(source), head, cache_folder() / "unpacked" / name_in_cache(object, storage_),
      object.version);
  return {object.location, shard.unpacked->size_bytes(), kLocalBlockBytes,
          std::bind_front(&UnpackedShard::read, shard.unpacked.get()), cancellation_};
}

std::vector<ShardIndex::Member> ShardSet::members_of(Shard& shard) const {
  std::string head;
  shard.object = storage_.probe(shard.object.location, head);
  const ByteSource source = open(shard, head);
  if (shard.object.version.empty()) return kind_.find_members(source);
  const std::string name = fmt::format("{}.{}", name_in_cache(shard.object, storage_), kind_.name);
  const std::string version =
      fmt::format("{} {} {}", source.size, shard.object.version, cache_name(head));
  std::optional<ShardIndex> index = cached_index(name, version);
  if (!index) {
    index = {version, kind_.find_members(source)};
    cache_index(name, *index);
  }
  return std::move(index->members);
}

void ShardSet::index(const Take& take) {
  ends_.resize(size());
  visit_in_parallel(size(), [&](std::size_t index) {
    cancellation_.check();
    Shard& shard = shards_[index];
    std::vector<ShardIndex::Member> members = members_of(shard);
    Hasher hasher;
    for (const ShardIndex::Member& member : members) {
      cancellation_.check();
      hasher.add_text(member.name).add_number(member.size);
    }
    shard.fingerprint = hasher.hex();
    ends_[index] = take(index, std::move(members));
    if (ends_[index] == 0) left_out_.add("shard(s) that give no sample", name(index));
  });
  ignored_entries_ += left_out_.report(node_.vertex.describe());
  std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
}

void ShardSet::read(std::size_t shard, std::int64_t offset,
                    std::span<std::byte> destination) const {
  if (shards_[shard].unpacked) return shards_[shard].unpacked->read(offset, destination);
  storage_.read(shards_[shard].object, offset, destination);
}

ShardSet::Place ShardSet::find(std::int64_t record) const {
  const std::size_t shard = std::ranges::upper_bound(ends_, record) - ends_.begin();
  return {shard, record - (shard == 0 ? 0 : ends_[shard - 1])};
}

std::string ShardSet::fingerprint() const {
  Hasher hasher;
  for (const Shard& shard : shards_) hasher.add_text(shard.fingerprint);
  return hasher.hex();
}

bool ShardSet::has_urls() const {
  return std::ranges::any_of(
      shards_, [](const Shard& shard) { return is_url(shard.object.location) && !shard.unpacked; });
}

Weights ShardSet::weights() const {
  if (!node_.has("weights")) return {};
  std::vector<std::int32_t> paths;
  for (std::size_t shard = 0; shard < size(); ++shard)
    paths.resize(ends_[shard], shards_[shard].path);
  return weigh_groups(paths, node_.list<double>("weights"), cancellation_);
}

}  // namespace headrace

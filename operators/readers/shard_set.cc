#include "operators/readers/shard_set.h"

#include <fmt/format.h>

#include <numeric>

#include "core/file.h"
#include "core/hash.h"
#include "core/log.h"
#include "core/parallel.h"
#include "operators/storage/patterns.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

// A local index reads little more than the headers, while a request to a server costs as much as
// megabytes do.
constexpr std::int64_t kLocalBlockBytes = 4096;
constexpr std::int64_t kStreamingBlockBytes = 8 << 20;

ByteSource source_of(const StoredObject& object, const Storage& storage) {
  const bool is_near = !is_url(object.location) || !object.local_copy.empty();
  return {object.location, object.size_bytes, is_near ? kLocalBlockBytes : kStreamingBlockBytes,
          [&](std::int64_t offset, std::span<std::byte> destination) {
            storage.read_once(object, offset, destination);
          }};
}

// The same for every working folder, and another for each S3 service.
std::string name_in_cache(const StoredObject& object, const Storage& storage) {
  return cache_name(is_url(object.location) ? storage.url_of(object.location)
                                            : fs::absolute(object.location).string());
}

// Compressed data has no random access, so an unpacked copy stands in for it.
void unpack(StoredObject& object, const Storage& storage) {
  const fs::path folder = cache_folder() / "unpacked" / name_in_cache(object, storage);
  const std::string name = cache_name(fmt::format("{} {}", object.size_bytes, object.version));
  std::error_code draft_reports_it;
  if (object.version.empty() || !fs::exists(folder / name, draft_reports_it)) {
    fs::create_directories(folder, draft_reports_it);
    DraftFile draft(folder / name);
    ByteSource source = source_of(object, storage);
    source.block_bytes = kStreamingBlockBytes;
    decompress(source, [&](std::string_view piece) { draft.append(piece); });
    draft.publish();
    for (const fs::directory_entry& other : fs::directory_iterator(folder)) {
      if (!other.path().filename().string().starts_with(name)) fs::remove(other, draft_reports_it);
    }
  }
  object.local_copy = folder / name;
  object.size_bytes = static_cast<std::int64_t>(fs::file_size(object.local_copy));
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

std::vector<ShardIndex::Member> members_of(StoredObject& object, const ShardKind& kind,
                                           const Storage& storage) {
  std::string head;
  object = storage.probe(object.location, head);
  if (!kind.starts_plainly(head) && looks_compressed(head)) unpack(object, storage);
  if (object.version.empty()) return kind.find_members(source_of(object, storage));
  const std::string name = fmt::format("{}.{}", name_in_cache(object, storage), kind.name);
  const std::string version =
      fmt::format("{} {} {}", object.size_bytes, object.version, cache_name(head));
  std::optional<ShardIndex> index = cached_index(name, version);
  if (!index) {
    index = {version, kind.find_members(source_of(object, storage))};
    cache_index(name, *index);
  }
  return std::move(index->members);
}

}  // namespace

ShardSet::ShardSet(const BoundNode& node, const Storage& storage, const ShardKind& kind)
    : node_(node), storage_(storage), kind_(kind) {
  for (std::int32_t path = 0; const std::string& pattern : node.list<std::string>("paths")) {
    for (std::string& location : find_files(storage, pattern, kind.file_filters))
      shards_.push_back({{std::move(location)}, path});
    ++path;
  }
}

void ShardSet::index(const Take& take) {
  ends_.resize(size());
  visit_in_parallel(size(), [&](std::size_t index) {
    Shard& shard = shards_[index];
    std::vector<ShardIndex::Member> members = members_of(shard.object, kind_, storage_);
    Hasher hasher;
    for (const ShardIndex::Member& member : members)
      hasher.add_text(member.name).add_number(member.size);
    shard.fingerprint = hasher.hex();
    ends_[index] = take(index, std::move(members));
  });
  std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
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
  return std::ranges::any_of(shards_, [](const Shard& shard) {
    return is_url(shard.object.location) && shard.object.local_copy.empty();
  });
}

Weights ShardSet::weights() const {
  if (!node_.has("weights")) return {};
  std::vector<std::int32_t> paths;
  for (std::size_t shard = 0; shard < size(); ++shard)
    paths.resize(ends_[shard], shards_[shard].path);
  return weigh_groups(paths, node_.list<double>("weights"));
}

}  // namespace headrace

#include "operators/readers/shards/shard_set.h"

#include <fmt/format.h>

#include <numeric>

#include <cmath>
#include <mutex>
#include "core/file.h"
#include "core/hash.h"
#include "core/system/parallel.h"
#include "formats/records/compression.h"
#include "operators/readers/listing/path_search.h"
#include "storage/cache/disk_cache.h"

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
std::string full_location(const StoredObject& object, const Storage& storage) {
  return is_url(object.location) ? storage.url_of(object.location)
                                 : fs::absolute(object.location).string();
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

ByteSource ShardSet::source_of(const Shard& shard, std::shared_ptr<const File> file,
                               std::int64_t block_bytes) const {
  const std::int64_t size = file->size_bytes();
  const auto read = [this, file = std::move(file)](std::int64_t offset, std::span<std::byte> into) {
    cancellation_.check();
    file->read_at(offset, into);
  };
  return {shard.object.location, size, block_bytes, read, cancellation_};
}

std::string ShardSet::index_name(const Shard& shard) const {
  return fmt::format("{}.{}", cache_name(full_location(shard.object, storage_)), kind_.name);
}

void ShardSet::probe(Shard& shard) const {
  std::string head;
  const StoredObject& object = shard.object = storage_.probe(shard.object.location, head);
  shard.head_hash = cache_name(head);
  storage_.cache().note_use(Shelf::shard_indexes, index_name(shard));
  if (kind_.starts_plainly(head) || !looks_compressed(head)) return;
  const auto make = [this, &shard, head](const HeldFile::Write& write) {
    decompress(
        source_of(shard, storage_.open(shard.object, Storage::Reuse::never), kStreamingBlockBytes),
        head, write);
  };
  shard.unpacked = std::make_shared<HeldFile>(
      storage_.cache(),
      HeldFile::Origin{.name = object.location,
                       .location = full_location(object, storage_),
                       .version = fmt::format("{} {} {}", object.size_bytes, object.version, head),
                       .may_reuse = !object.version.empty(),
                       .make = make,
                       .cancellation = cancellation_});
}

std::vector<ShardIndex::Member> ShardSet::members_of(const Shard& shard) const {
  const StoredObject& object = shard.object;
  const ByteSource source =
      shard.unpacked ? source_of(shard, shard.unpacked, kLocalBlockBytes)
                     : source_of(shard, storage_.open(object, Storage::Reuse::never),
                                 is_url(object.location) ? kStreamingBlockBytes : kLocalBlockBytes);
  if (object.version.empty()) return kind_.find_members(source);
  DiskCache& cache = storage_.cache();
  const std::string name = index_name(shard);
  const std::string version = fmt::format("{} {} {}", source.size, object.version, shard.head_hash);
  std::optional<ShardIndex> index = cache.find<ShardIndex>(Shelf::shard_indexes, name);
  if (!index || index->version != version) {
    index = {version, kind_.find_members(source)};
    cache.store(Shelf::shard_indexes, name, *index);
  }
  return std::move(index->members);
}

// Unpacking all the rest only to count it could take hours, so it is taken to shrink alike.
void ShardSet::refuse(const std::string& shortage, std::int64_t other_readers_bytes) const {
  double packed = 0;
  double measured_packed = 0;
  double measured = 0;
  std::int64_t count = 0;
  for (const Shard& shard : shards_) {
    if (!shard.unpacked) continue;
    ++count;
    packed += shard.object.size_bytes;
    if (!shard.is_filled && shard.refused_bytes == 0) continue;
    measured_packed += shard.object.size_bytes;
    measured += shard.is_filled ? shard.unpacked->size_bytes() : shard.refused_bytes;
  }
  constexpr double kMargin = 1.02;  // For checksums and indexes.
  const std::string beside =
      other_readers_bytes == 0
          ? ""
          : fmt::format(", beside {} for the job's other readers", (other_readers_bytes >> 20) + 1);
  throw MachineError(fmt::format(
      "its {} compressed shard(s) need about {:.0f} MiB to be unpacked{}, but {}; raise "
      "--cache-limit-mib, give --cache-dir a larger disk, or store the shards uncompressed",
      count, std::ceil(kMargin * measured * packed / measured_packed / (1 << 20)), beside,
      shortage));
}

void ShardSet::index(const Take& take) {
  ends_.resize(size());
  visit_in_parallel(size(), [&](std::size_t index) {
    cancellation_.check();
    probe(shards_[index]);
  });
  const std::int64_t other_readers_bytes = storage_.cache().held_bytes();
  std::mutex mutex;
  std::string shortage;  // Once it is set, no further shard is unpacked.
  const auto is_refused = [&] {
    const std::scoped_lock lock(mutex);
    return !shortage.empty();
  };
  visit_in_parallel(size(), [&](std::size_t index) {
    cancellation_.check();
    Shard& shard = shards_[index];
    if (is_refused()) return;
    try {
      if (shard.unpacked) shard.unpacked->fill();
      shard.is_filled = true;
    } catch (const CacheFull& full) {
      shard.refused_bytes = full.needed_bytes();
      const std::scoped_lock lock(mutex);
      shortage = full.what();
      return;
    }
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
  if (is_refused()) refuse(shortage, other_readers_bytes);
  ignored_entries_ += left_out_.report(node_.vertex.describe());
  std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
}

std::shared_ptr<const File> ShardSet::open(std::size_t shard) const {
  if (shards_[shard].unpacked) return shards_[shard].unpacked;
  return storage_.open(shards_[shard].object);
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

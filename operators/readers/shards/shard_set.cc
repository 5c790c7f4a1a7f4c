// How a ShardSet gets its summaries when a job starts. shard_rows.cc has what it does afterwards.

#include "operators/readers/shards/shard_set.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "core/hash.h"
#include "core/system/log.h"
#include "core/system/parallel.h"
#include "operators/readers/reader.h"
#include "operators/readers/shards/index_progress.h"

namespace headrace {
namespace {

constexpr std::int64_t kKeptPageBytes = 24 << 20;
// If a catalog has more shards than this, not each is asked for at the start.
constexpr std::int64_t kMostProbedShards = 64;

// The summary of each shard, or an empty one. Usually the catalog has them in that order already.
std::vector<ShardSummary> summaries_of(const std::vector<Shard>& shards,
                                       std::vector<ShardSummary> all) {
  if (std::ranges::equal(shards, all, {}, &Shard::identity, &ShardSummary::identity)) return all;
  std::ranges::sort(all, {}, &ShardSummary::identity);
  std::vector<ShardSummary> found;
  for (const Shard& shard : shards) {
    const auto next = std::ranges::lower_bound(all, shard.identity, {}, &ShardSummary::identity);
    found.push_back(next != all.end() && next->identity == shard.identity ? *next : ShardSummary());
  }
  return found;
}

// Unpacking all the rest only to count it could take hours, so it is taken to shrink alike.
// `measured` has the unpacked size of each shard, or 0 where that is unknown.
[[noreturn]] void refuse_copies(const std::vector<Shard>& shards,
                                const std::vector<std::int64_t>& measured,
                                const std::string& shortage, std::int64_t other_readers_bytes) {
  double packed = 0;
  double measured_packed = 0;
  std::int64_t count = 0;
  for (std::size_t index = 0; index < shards.size(); ++index) {
    if (!shards[index].unpacked) continue;
    ++count;
    packed += shards[index].object.size_bytes;
    if (measured[index] > 0) measured_packed += shards[index].object.size_bytes;
  }
  constexpr double kMargin = 1.03;  // For checksums and indexes.
  const double needed =
      kMargin * std::reduce(measured.begin(), measured.end()) * packed / measured_packed;
  const std::string beside =
      other_readers_bytes == 0
          ? ""
          : fmt::format(", beside {} for the job's other readers", (other_readers_bytes >> 20) + 1);
  throw MachineError(fmt::format(
      "its {} compressed shard(s) need about {:.0f} MiB to be unpacked{}, but {}; raise "
      "--cache-limit-mib, give --cache-dir a larger disk, or store the shards uncompressed",
      count, std::ceil(needed / (1 << 20)), beside, shortage));
}

}  // namespace

ShardSet::ShardSet(const BoundNode& node, const Storage& storage, Indexer& indexer,
                   Cancellation cancellation)
    : node_(node),
      storage_(storage),
      cancellation_(cancellation),
      scanner_(node, storage, indexer, cancellation),
      pages_(kKeptPageBytes) {
  std::optional<Catalog> catalog = scanner_.catalog_in_root(scanner_.catalog_name());
  FolderListings listings(storage);
  if (catalog) listings.expect_page_ends(catalog->listing_cuts);
  shards_ = scanner_.list(listings, ignored_entries_);
  tables_ = std::deque<Table>(size());
  if (catalog) use_catalog(*std::move(catalog), listings);

  const std::vector<std::size_t> unknown = leave_for_later(shards_without_table(), listings);
  visit_in_parallel(unknown.size(), [&](std::size_t index) { look_up(unknown[index], listings); });
  const auto outside_root =
      std::ranges::count_if(tables_, [](const Table& table) { return table.home != Home::root; });
  if (!scanner_.root().empty() && outside_root > 0) {
    log_warning(fmt::format(
        "{}: {} of {} shard(s) have no current index under {}, so each machine makes its own; run "
        "`headrace index`",
        node.vertex.describe(), outside_root, size(), scanner_.root()));
  }
  fill_copies();
  index_all(unknown);

  LeftOut left_out;
  for (std::size_t shard = 0; shard < size(); ++shard) {
    left_out.add_serialized(summary(shard).left_out);
    if (summary(shard).row_count == 0)
      node.has("where") ? left_out.add_expected()
                        : left_out.add("shard(s) that give no sample", name(shard));
    ends_.push_back((shard == 0 ? 0 : ends_.back()) + summary(shard).row_count);
  }
  ignored_entries_ += left_out.report(node.vertex.describe());
}

void ShardSet::adopt(std::size_t shard, ShardSummary summary, Home home) const {
  tables_[shard].summary = std::move(summary);
  tables_[shard].home = home;
}

// A listing, a local file's time and the Hub's commit vouch for a shard at little cost. Where only
// a request for each could, a few are tried. The others are checked by every read of them.
void ShardSet::use_catalog(Catalog catalog, const FolderListings& listings) {
  std::vector<ShardSummary> found = summaries_of(shards_, std::move(catalog.shards));
  std::vector<bool> is_tried(size());
  for (const std::int64_t shard : some_records(std::ssize(shards_), kMostProbedShards))
    is_tried[shard] = true;
  std::vector<std::size_t> asked;
  std::vector<bool> is_assumed(size());
  for (std::size_t index = 0; index < size(); ++index) {
    const ShardSummary& summary = found[index];
    if (summary.version.empty()) continue;
    StoredObject& object = shards_[index].object;
    const FolderEntry* listed = listings.find(object.location);
    const bool is_cheap = !is_url(object.location) || is_on_hub(object.location);
    if (summary.is_packed || !summary.companion_version.empty() ||
        (listed == nullptr && (is_cheap || is_tried[index]))) {
      asked.push_back(index);
      continue;
    }
    is_assumed[index] = listed == nullptr;
    object.size_bytes = listed != nullptr ? listed->size_bytes : summary.size_bytes;
    object.version = listed != nullptr ? listed->version : summary.version;
  }
  std::atomic<bool> is_outdated = false;
  visit_in_parallel(asked.size(), [&](std::size_t place) {
    cancellation_.check();
    const std::size_t index = asked[place];
    Shard& shard = shards_[index];
    const std::string location = shard.object.location;
    if (found[index].is_packed || (is_tried[index] && !is_on_hub(location))) {
      scanner_.probe(shard);
    } else {
      shard.object = storage_.probe(location);
      shard.companion_version = scanner_.indexer().companion_version(location);
    }
    if (!ShardScanner::describes(found[index], shard)) is_outdated = true;
  });
  // Once one shard has changed, those that nothing has vouched for are not trusted either.
  for (std::size_t index = 0; index < size(); ++index) {
    if (ShardScanner::describes(found[index], shards_[index]) &&
        !(is_outdated && is_assumed[index]))
      adopt(index, std::move(found[index]), Home::root);
  }
}

std::vector<std::size_t> ShardSet::shards_without_table() const {
  std::vector<std::size_t> shards;
  for (std::size_t shard = 0; shard < size(); ++shard) {
    if (tables_[shard].home == Home::nowhere) shards.push_back(shard);
  }
  return shards;
}

void ShardSet::look_up(std::size_t index, const FolderListings& listings) const {
  cancellation_.check();
  Shard& shard = shards_[index];
  if (tables_[index].home != Home::nowhere) return;
  const std::string location = shard.object.location;
  // What a listing says spares a request, unless the shard must be read anyway.
  const FolderEntry* listed = listings.find(location);
  if (shard.head_hash.empty() && (listed != nullptr || is_on_hub(location))) {
    const StoredObject object = listed != nullptr
                                    ? StoredObject{"", listed->size_bytes, listed->version}
                                    : storage_.probe(location);
    shard.note(object.size_bytes, object.version);
    shard.companion_version = scanner_.indexer().companion_version(location);
  } else if (shard.head_hash.empty()) {
    scanner_.probe(shard);
  }
  std::optional<ShardSummary> summary = scanner_.summary_in_root(shard);
  const Home home = summary ? Home::root : Home::cache;
  if (!summary) summary = scanner_.summary_in_cache(shard);
  if (shard.head_hash.empty() && (!summary || summary->is_packed)) scanner_.probe(shard);
  if (summary && ShardScanner::describes(*summary, shard)) adopt(index, *std::move(summary), home);
}

// Returns the shards that must be indexed now. The first shard is, which shows whether the counts
// are right, and which fields there are.
std::vector<std::size_t> ShardSet::leave_for_later(std::vector<std::size_t> unknown,
                                                   const FolderListings& listings) {
  const Indexer& indexer = scanner_.indexer();
  const std::optional<std::int64_t> first_count = indexer.shipped_count(shards_[0].object.location);
  has_shipped_counts_ = first_count.has_value();
  if (!first_count || !is_url(shards_[0].object.location)) return unknown;
  look_up(0, listings);
  if (shards_[0].unpacked) return unknown;
  index(0, true);
  if (summary(0).row_count != *first_count) {
    log_warning(fmt::format(
        "{}: has {} samples, but the dataset counts {}; reading all shards to count them", name(0),
        summary(0).row_count, *first_count));
    return unknown;
  }
  visit_in_parallel(unknown.size(), [&](std::size_t place) {
    cancellation_.check();
    const std::string& location = shards_[unknown[place]].object.location;
    if (unknown[place] == 0 || extension_of(location) != ".tar") return;
    tables_[unknown[place]].summary.row_count = indexer.shipped_count(location).value_or(0);
  });
  std::erase_if(unknown, [&](std::size_t shard) { return summary(shard).row_count > 0; });
  return unknown;
}

void ShardSet::fill_copies() {
  std::vector<std::size_t> packed;
  for (std::size_t shard = 0; shard < size(); ++shard) {
    if (shards_[shard].unpacked) packed.push_back(shard);
  }
  const std::int64_t other_readers_bytes = storage_.cache().held_bytes();
  std::vector<std::int64_t> measured(size());
  IndexProgress progress(node_.vertex.describe() + ", unpacking", std::ssize(packed));
  try {
    visit_in_parallel(packed.size(), [&](std::size_t place) {
      cancellation_.check();
      HeldFile& copy = *shards_[packed[place]].unpacked;
      try {
        copy.fill();
        measured[packed[place]] = copy.size_bytes();
      } catch (const CacheFull& full) {
        measured[packed[place]] = full.needed_bytes();
        throw;
      }
      progress.count_one();
    });
  } catch (const CacheFull& full) {
    refuse_copies(shards_, measured, full.what(), other_readers_bytes);
  }
}

// Ranks that start together each take the shards that no other has claimed, and then wait for the
// rest.
void ShardSet::index_all(const std::vector<std::size_t>& unknown) {
  std::vector<std::size_t> left = unknown;
  const auto is_indexed = [this](std::size_t shard) {
    return tables_[shard].home != Home::nowhere;
  };
  std::erase_if(left, is_indexed);
  IndexProgress progress(node_.vertex.describe(), std::ssize(left));
  for (const bool waits : {false, true}) {
    visit_in_parallel(left.size(), [&](std::size_t place) {
      cancellation_.check();
      if (index(left[place], waits)) progress.count_one();
    });
    std::erase_if(left, is_indexed);
  }
}

bool ShardSet::index(std::size_t index, bool waits) const {
  if (tables_[index].home != Home::nowhere) return true;
  const Shard& shard = shards_[index];
  const auto claim = storage_.cache().claim(scanner_.table_name(shard), waits, cancellation_);
  if (!claim) return false;
  if (std::optional<ShardSummary> summary = scanner_.summary_in_cache(shard)) {
    adopt(index, *std::move(summary), Home::cache);
    return true;
  }
  ShardScanner::Scanned scanned = scanner_.scan(shard);
  // Without a version, another job may put the table of other contents under the same name.
  const bool is_stored = !shard.object.version.empty() && scanner_.store_in_cache(shard, scanned);
  if (!is_stored) tables_[index].bytes = std::move(scanned.table);
  adopt(index, std::move(scanned.summary), is_stored ? Home::cache : Home::memory);
  return true;
}

std::vector<float> ShardSet::take_lengths() {
  std::vector<float> lengths;
  for (Table& table : tables_)
    std::ranges::copy(std::exchange(table.summary.lengths, {}), std::back_inserter(lengths));
  return lengths;
}

// With shipped counts it must be the same whether or not the shards have been scanned.
std::string ShardSet::fingerprint() const {
  Hasher hasher;
  for (std::size_t shard = 0; shard < size(); ++shard) {
    if (has_shipped_counts_) {
      hasher.add_text(name_in_folder(shards_[shard].object.location))
          .add_number(summary(shard).row_count);
    } else {
      hasher.add_text(summary(shard).fingerprint);
    }
  }
  return hasher.hex();
}

bool ShardSet::has_urls() const {
  return is_url(scanner_.root()) || std::ranges::any_of(shards_, [](const Shard& shard) {
           return is_url(shard.object.location) && !shard.unpacked;
         });
}

}  // namespace headrace

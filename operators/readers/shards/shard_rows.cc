// How a ShardSet finds rows while a job runs.

#include <fmt/format.h>

#include "core/file.h"
#include "core/system/log.h"
#include "operators/readers/shards/shard_set.h"

namespace headrace {
namespace {

// A shard that cannot be indexed during a job stops it, as it would have at the start.
template <typename Action>
auto blaming_the_job(const Action& action) {
  try {
    return action();
  } catch (const UnreadableFile& error) {
    throw MachineError(error.what());
  } catch (const FileError& error) {
    throw Error(error.what());
  }
}

}  // namespace

ShardSet::Place ShardSet::find(std::int64_t row) const {
  const std::size_t shard = std::ranges::upper_bound(ends_, row) - ends_.begin();
  return {shard, row - (shard == 0 ? 0 : ends_[shard - 1])};
}

std::shared_ptr<const File> ShardSet::open(std::size_t shard) const {
  if (shards_[shard].unpacked) return shards_[shard].unpacked;
  return storage_.open(shards_[shard].object);
}

void ShardSet::with_row(Place place, RecordReads& reads,
                        std::function<void(std::string_view)> use) const {
  const std::size_t shard = place.shard;
  const bool is_indexed = tables_[shard].home != Home::nowhere;
  const std::int64_t count = ends_[shard] - (shard == 0 ? 0 : ends_[shard - 1]);
  if (!is_indexed) {
    reads.add([this, shard](const ReadReady& ready) -> FinishRead {
      ready();
      return [this, shard] { blaming_the_job([&] { index_late(shard); }); };
    });
    return reads.then([this, place, &reads, use = std::move(use)] { with_row(place, reads, use); });
  }
  const ShardSummary& known = summary(shard);
  if (known.row_count != count) {
    throw Error(
        fmt::format("{}: has {} samples, but the dataset counts {}; give `use_counts: false`",
                    name(shard), known.row_count, count));
  }
  const std::int64_t page = place.row / known.rows_per_page;
  const std::int64_t index = place.row % known.rows_per_page;
  const SharedLoads::Key key{static_cast<std::int64_t>(shard), page};
  const auto row_in = [index](const SharedLoads::Value& value) {
    return static_cast<const TablePage*>(value.get())->row(index);
  };
  if (const SharedLoads::Value value = pages_.find(key)) return use(row_in(value));
  pages_.load(
      key, known.page_bytes + 8 * known.rows_per_page + 512,
      std::bind_front(&ShardSet::start_page, this, shard, page), reads,
      [row_in, use = std::move(use)](const SharedLoads::Value& value) { use(row_in(value)); });
}

std::string ShardSet::row_now(Place place) const {
  const std::int64_t rows = summary(place.shard).rows_per_page;
  const SharedLoads::Value page = start_page(place.shard, place.row / rows, [] {})();
  return std::string(static_cast<const TablePage*>(page.get())->row(place.row % rows));
}

void ShardSet::index_late(std::size_t shard) const {
  const std::scoped_lock lock(tables_[shard].mutex);
  if (tables_[shard].home != Home::nowhere) return;
  look_up(shard, FolderListings(storage_));
  if (shards_[shard].unpacked) shards_[shard].unpacked->fill();
  index(shard, true);
  LeftOut left_out;
  left_out.add_serialized(summary(shard).left_out);
  left_out.report(node_.vertex.describe());
}

std::function<SharedLoads::Value()> ShardSet::start_page(std::size_t shard, std::int64_t page,
                                                         const ReadReady& ready) const {
  const ShardSummary& known = summary(shard);
  const auto bytes = std::make_shared<std::string>();
  FinishRead finish;
  if (tables_[shard].home == Home::root) {
    bytes->resize(known.page_bytes);
    finish = storage_.start_read_part(
        join_location(scanner_.root(), scanner_.table_name(shards_[shard])),
        {page * known.page_bytes, std::as_writable_bytes(std::span(*bytes))}, ready);
  } else {
    ready();
  }
  return [this, shard, page, bytes, finish]() -> SharedLoads::Value {
    std::optional<TablePage> found;
    try {
      if (finish) finish();
      found = finish ? TablePage::parse(*bytes, summary(shard), page) : page_nearby(shard, page);
    } catch (const FileError&) {
      found.reset();
    }
    if (!found) found = blaming_the_job([&] { return mend_page(shard, page); });
    return std::make_shared<const TablePage>(*std::move(found));
  };
}

std::optional<TablePage> ShardSet::page_nearby(std::size_t shard, std::int64_t page) const {
  const Table& table = tables_[shard];
  const std::int64_t size = table.summary.page_bytes;
  const std::string bytes =
      table.home == Home::memory
          ? table.bytes.substr(page * size, size)
          : storage_.cache().read_part(Shelf::shard_indexes, scanner_.table_name(shards_[shard]),
                                       page * size, size);
  return TablePage::parse(bytes, table.summary, page);
}

TablePage ShardSet::mend_page(std::size_t index, std::int64_t page) const {
  Table& table = tables_[index];
  const std::scoped_lock lock(table.mutex);
  const auto claim =
      storage_.cache().claim(scanner_.table_name(shards_[index]), true, cancellation_);
  // Another thread or rank may just have done it.
  if (std::optional<TablePage> found = page_nearby(index, page)) {
    if (table.home == Home::root) table.home = Home::cache;
    return *std::move(found);
  }
  log_warning(name(index) + ": its index is damaged or gone, and is being made again");
  Shard shard = shards_[index];
  if (shard.head_hash.empty()) scanner_.probe(shard);
  ShardScanner::Scanned scanned = scanner_.scan(shard);
  const std::int64_t size = table.summary.page_bytes;
  std::optional<TablePage> found;
  if (scanned.summary.table_hash == table.summary.table_hash)
    found = TablePage::parse(scanned.table.substr(page * size, size), table.summary, page);
  if (!found || shard.object.version != shards_[index].object.version)
    throw Error(name(index) + ": has changed since the job started");
  const bool is_stored = scanner_.store_in_cache(shard, scanned);
  if (!is_stored) table.bytes = std::move(scanned.table);
  table.home = is_stored ? Home::cache : Home::memory;
  return *std::move(found);
}

}  // namespace headrace

#include "operators/readers/parquet/block_cache.h"

#include <algorithm>
#include <utility>

namespace headrace {
namespace {

// These two decide the order of an epoch, so they must never change.
constexpr std::int64_t kWindowBytes = 256 << 20;
constexpr std::int64_t kLeastWindow = 4;

// 0 if all blocks fit into one window.
std::int64_t usual_window(const ShardSet& shards) {
  std::int64_t blocks = 0;
  double bytes = 0;
  for (std::size_t shard = 0; shard < shards.size(); ++shard) {
    blocks += std::ssize(shards.summary(shard).block_rows);
    bytes += shards.summary(shard).decoded_bytes;
  }
  if (bytes <= kWindowBytes || blocks <= kLeastWindow) return 0;
  return std::max(kLeastWindow, static_cast<std::int64_t>(kWindowBytes / bytes * blocks));
}

// A file whose rows are read one by one has no blocks of its own, but may name some for odd values.
std::int64_t capacity_for(const ShardSet& shards, std::int64_t window) {
  std::int64_t blocks = 0;
  for (std::size_t shard = 0; shard < shards.size(); ++shard)
    blocks += std::ssize(shards.summary(shard).block_rows);
  return window == 0 ? blocks + kLeastWindow : 2 * window + 2;
}

std::vector<std::uint32_t> rows_in(std::string_view bits) {
  std::vector<std::uint32_t> rows;
  for (std::size_t row = 0; row < 8 * bits.size(); ++row) {
    if ((bits[row / 8] >> row % 8 & 1) != 0) rows.push_back(row);
  }
  return rows;
}

}  // namespace

BlockCache::BlockCache(const BoundNode& node, const ShardSet& shards)
    : shards_(&shards),
      usual_window_(usual_window(shards)),
      window_(node.has("shuffle_window") ? node.integer("shuffle_window") : usual_window_),
      loads_(capacity_for(shards, window_ > 0 ? window_ : usual_window_)) {}

std::shared_ptr<const BlockCache::Entry> BlockCache::find(const SharedLoads::Key& key) const {
  return std::static_pointer_cast<const Entry>(loads_.find(key));
}

void BlockCache::with_block(const SharedLoads::Key& key, std::string_view stored,
                            RecordReads& reads, Use use) const {
  if (const std::shared_ptr<const Entry> entry = find(key)) return use(entry);
  const auto start = [this, key, row = std::string(stored)](const ReadReady& ready) {
    RowReader in(row);
    parquet::Block block = parquet::Block::read(in);
    std::vector<std::uint32_t> kept = rows_in(in.is_over() ? "" : in.text());
    if (!kept.empty() && std::cmp_greater_equal(kept.back(), block.row_count))
      throw Error("the index does not fit its file");
    const std::vector<parquet::ByteRange> wanted = block.ranges();
    const auto bytes = std::make_shared<std::vector<std::string>>(wanted.size());
    std::vector<FileRange> ranges;
    for (std::size_t index = 0; std::string & part : *bytes) {
      part.resize(wanted[index].size);
      ranges.push_back({wanted[index++].offset, std::as_writable_bytes(std::span(part))});
    }
    const std::shared_ptr<const File> file = shards_->open(key[0]);
    return [file, bytes, block = std::move(block), kept = std::move(kept),
            finish = file->start_read(std::move(ranges), ready)]() -> SharedLoads::Value {
      finish();
      return std::make_shared<const Entry>(Entry{{block, std::move(*bytes)}, kept});
    };
  };
  loads_.load(key, 1, start, reads, [use = std::move(use)](const SharedLoads::Value& value) {
    use(std::static_pointer_cast<const Entry>(value));
  });
}

}  // namespace headrace

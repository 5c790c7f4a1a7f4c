#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The index of a dataset of shards. It has two levels, so that a job holds a little for each shard
// and nothing for each sample:
//
// - A shard's table has a row for each record, or for each group of records. It is stored in pages
//   of one size, each with its own checksum, so one small read gives any row.
// - A shard's summary has what a job needs before its first sample. A catalog holds the summaries
//   of one shard or of all.
namespace headrace {

struct ShardSummary {
  // Of the shard, as it was when it was indexed.
  std::uint64_t identity = 0;
  std::int64_t size_bytes = 0;
  std::string version{};
  std::string companion_version{};  // Of a second file that belongs to it.
  std::uint64_t head_hash = 0;
  bool is_packed = false;

  std::int64_t row_count = 0;
  std::int64_t rows_per_page = 1;
  std::int64_t page_bytes = 0;
  std::uint64_t table_hash = 0;  // Of all rows. Every page repeats it.

  std::string fingerprint{};  // Of its records, wherever they lie.
  std::string left_out{};     // See LeftOut::serialize.
  // The rest is for the reader. Where a row is a group, its extent says how much it holds.
  std::string findings{};
  std::vector<std::int64_t> extents{};
  std::vector<std::int64_t> block_rows{};  // How many rows share each block of the shard.
  std::int64_t decoded_bytes = 0;          // Of all those blocks.
  std::vector<float> lengths{};            // Of each record, for `bucket_by`.
};

struct Catalog {
  std::vector<ShardSummary> shards{};
  std::vector<std::string> listing_cuts{};  // See FolderListings::page_ends.

  std::string serialize() const;
  // Nothing for bytes that are damaged or from a later release, since it can be made again.
  static std::optional<Catalog> parse(std::string_view file);
};

// Returns the table's file, and notes its shape in `summary`.
std::string write_table(std::vector<std::string> rows, ShardSummary& summary);

class TablePage {
 public:
  // Nothing unless `bytes` are that page of the table that `summary` describes.
  static std::optional<TablePage> parse(std::string_view bytes, const ShardSummary& summary,
                                        std::int64_t number);

  std::string_view row(std::int64_t index) const {
    return std::string_view(bytes_).substr(rows_[index].first, rows_[index].second);
  }

 private:
  std::string bytes_;
  std::vector<std::pair<std::uint32_t, std::uint32_t>> rows_;  // Offset and size.
};

}  // namespace headrace

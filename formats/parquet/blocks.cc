#include "formats/parquet/blocks.h"

#include <algorithm>

#include "formats/parquet/page_codecs.h"

namespace headrace::parquet {
namespace {

// Small blocks mix better, but each costs a request, and the pages at its ends are shared.
constexpr std::int64_t kLeastBlockBytes = 2 << 20;
constexpr std::int64_t kPartBytes = 8 << 20;
// Without an offset index, only reading a row group shows where its pages are.
constexpr std::int64_t kLargestUnsplitBytes = 128 << 20;

std::int64_t estimate_decoded(const Chunk& chunk, const Column& leaf) {
  constexpr std::int64_t kMost = std::int64_t{1} << 40;
  const std::int64_t width = std::min<std::int64_t>(leaf.type.width(), 1 << 20);
  const std::int64_t values = std::min(chunk.value_count, kMost);
  return std::min(kMost, (width == 0 ? chunk.unpacked_bytes + 16 * values : width * values) +
                             (leaf.repetition == 0 ? 9 : 2) * values);
}

std::string read_range(const ByteSource& file, ByteRange range) {
  if (range.size > file.size - range.offset) refuse_damage("a column lies past its end");
  std::string bytes(range.size, '\0');
  if (range.size > 0) file.read(range.offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::vector<PageStart> scan_starts(const ByteSource& file, const Chunk& chunk, const Column& leaf) {
  std::vector<PageStart> starts;
  std::int64_t row = 0;
  PageDecoder decoder(leaf, chunk.codec);
  scan_pages(file, chunk, [&](StoredPage page) {
    std::int64_t count = page.header.has_rows() ? page.header.value_count : 0;
    bool starts_row = count > 0;
    if (leaf.repetition > 0) {
      const auto body = std::make_shared<const std::string>(page.body);
      page.body = *body;
      page.owner = body;
      LeafRows rows(leaf);
      Allowance allowance;
      decoder.add(page, rows, allowance);
      starts_row = starts_row && rows.repetitions[0] == 0;
      count = std::ranges::count(rows.repetitions, 0);
    }
    if (starts_row) starts.push_back({page.offset, row});
    row += count;
  });
  return starts;
}

// With one more at the end of the chunk.
std::vector<PageStart> starts_of(const ByteSource& file, const Chunk& chunk, const Column& leaf,
                                 std::int64_t row_count) {
  std::vector<PageStart> starts = chunk.offset_index.size > 0
                                      ? parse_offset_index(read_range(file, chunk.offset_index))
                                      : scan_starts(file, chunk, leaf);
  const std::int64_t end = chunk.pages.offset + chunk.pages.size;
  if (starts.empty() || starts.front().row != 0 || starts.front().offset < chunk.pages.offset ||
      starts.back().row > row_count || starts.back().offset >= end)
    refuse_damage("the pages of a column do not fit its row group");
  starts.push_back({end, row_count});
  return starts;
}

class BlockPlanner {
 public:
  BlockPlanner(const ByteSource& file, const std::vector<Column>& columns)
      : file_(file), columns_(columns), leaves_(leaves_of(columns)) {}

  void add(const RowGroup& group) {
    std::int64_t bytes = 0;
    bool has_indexes = true;
    for (const Column* leaf : leaves_) {
      const Chunk& chunk = group.chunks[leaf->chunk];
      check_codec(chunk.codec);
      if (chunk.pages.size == 0 || chunk.pages.size > file_.size - chunk.pages.offset)
        refuse_damage("a column lies past its end");
      if (chunk.value_count < group.row_count) refuse_damage("a column lacks some of its rows");
      bytes += estimate_decoded(chunk, *leaf);
      has_indexes &= chunk.offset_index.size > 0;
    }
    if (bytes > (has_indexes ? 2 * kPartBytes : kLargestUnsplitBytes)) return split(group, bytes);
    if (!is_open_) open();
    Block& block = blocks.back();
    for (std::size_t leaf = 0; leaf < leaves_.size(); ++leaf) {
      const Chunk& chunk = group.chunks[leaves_[leaf]->chunk];
      block.leaves[leaf].pieces.push_back({chunk.codec, {}, chunk.pages, group.row_count});
    }
    grow(group.row_count, bytes);
    is_open_ = block.decoded_bytes < kLeastBlockBytes;
  }

  std::vector<Block> blocks;

 private:
  void open() {
    blocks.push_back({next_row_, 0, columns_, std::vector<Block::Leaf>(leaves_.size())});
  }

  void grow(std::int64_t rows, std::int64_t bytes) {
    blocks.back().row_count += rows;
    blocks.back().decoded_bytes += bytes;
    next_row_ += rows;
  }

  // It is cut where pages of its largest leaf start, so only the smaller leaves share pages.
  void split(const RowGroup& group, std::int64_t bytes) {
    const auto chunk_of = [&](std::size_t leaf) { return group.chunks[leaves_[leaf]->chunk]; };
    std::vector<std::vector<PageStart>> starts;
    std::size_t largest = 0;
    for (std::size_t leaf = 0; leaf < leaves_.size(); ++leaf) {
      starts.push_back(starts_of(file_, chunk_of(leaf), *leaves_[leaf], group.row_count));
      if (chunk_of(leaf).unpacked_bytes > chunk_of(largest).unpacked_bytes) largest = leaf;
    }
    const std::int64_t row_bytes = std::max<std::int64_t>(1, bytes / group.row_count);
    for (std::int64_t first = 0; const PageStart cut : starts[largest]) {
      const std::int64_t rows = cut.row - first;
      if (rows == 0 || (rows * row_bytes < kPartBytes && cut.row < group.row_count)) continue;
      open();
      for (std::size_t leaf = 0; leaf < leaves_.size(); ++leaf)
        blocks.back().leaves[leaf] = part_of(chunk_of(leaf), starts[leaf], first, cut.row);
      grow(rows, rows * row_bytes);
      first = cut.row;
    }
    is_open_ = false;
  }

  static Block::Leaf part_of(const Chunk& chunk, const std::vector<PageStart>& starts,
                             std::int64_t first_row, std::int64_t end_row) {
    const PageStart from =
        *std::prev(std::ranges::upper_bound(starts, first_row, {}, &PageStart::row));
    const PageStart to = *std::ranges::lower_bound(starts, end_row, {}, &PageStart::row);
    const ByteRange dictionary{chunk.pages.offset, starts.front().offset - chunk.pages.offset};
    return {{{chunk.codec, dictionary, {from.offset, to.offset - from.offset}, to.row - from.row}},
            first_row - from.row};
  }

  const ByteSource& file_;
  const std::vector<Column>& columns_;
  std::vector<const Column*> leaves_;
  std::int64_t next_row_ = 0;
  bool is_open_ = false;  // The last block takes more row groups.
};

void decode_pages(std::string bytes, PageDecoder& decoder, LeafRows& rows, Allowance& allowance) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  for (std::string_view rest = *owner; !rest.empty();) {
    const std::optional<PageHeader> header = PageHeader::parse(rest);
    if (!header) refuse_damage("a column ends too soon");
    rest.remove_prefix(header->header_bytes);
    decoder.add({*header, 0, take_bytes(rest, header->stored_bytes), owner}, rows, allowance);
  }
}

std::vector<std::string> read_ranges(const Block& block, const ByteSource& file) {
  std::vector<std::string> bytes;
  for (const ByteRange range : block.ranges()) bytes.push_back(read_range(file, range));
  return bytes;
}

}  // namespace

std::vector<Block> plan_blocks(const ByteSource& file, const Footer& footer,
                               const std::vector<Column>& columns) {
  BlockPlanner planner(file, columns);
  for (const RowGroup& group : footer.groups) planner.add(group);
  return std::move(planner.blocks);
}

std::vector<ByteRange> Block::ranges() const {
  std::vector<ByteRange> ranges;
  Allowance allowance;
  for (const Leaf& leaf : leaves) {
    for (const Piece& piece : leaf.pieces) {
      allowance.take(piece.dictionary.size);
      allowance.take(piece.pages.size);
      ranges.insert(ranges.end(), {piece.dictionary, piece.pages});
    }
  }
  return ranges;
}

void Block::write(RowWriter& out) const {
  out.add(first_row).add(row_count).add(std::ssize(columns));
  for (const Column& column : columns) column.write(out);
  for (const Leaf& leaf : leaves) {
    out.add(leaf.skipped_rows).add(std::ssize(leaf.pieces));
    for (const auto& [codec, dictionary, pages, rows] : leaf.pieces)
      out.add(codec)
          .add(dictionary.offset)
          .add(dictionary.size)
          .add(pages.offset)
          .add(pages.size)
          .add(rows);
  }
}

Block Block::read(RowReader& in) {
  const auto next = [&] { return in.count(limits::kSamples); };
  Block block{next(), next()};
  for (std::int64_t left = next(); left > 0; --left) block.columns.push_back(Column::read(in));
  block.leaves.resize(leaves_of(block.columns).size());
  for (Leaf& leaf : block.leaves) {
    leaf.skipped_rows = next();
    for (std::int64_t left = next(); left > 0; --left) {
      leaf.pieces.push_back({static_cast<std::int32_t>(in.count(INT32_MAX)),
                             {next(), next()},
                             {next(), next()},
                             next()});
    }
  }
  return block;
}

DecodedBlock::DecodedBlock(Block block, std::vector<std::string> bytes, Allowance allowance)
    : block_(std::move(block)) {
  std::vector<const Column*> leaves;
  for (const Column& column : block_.columns) {
    column.add_leaves(leaves);
    first_leaves_.push_back(leaves.size());
  }
  auto next = bytes.begin();
  for (const Block::Leaf& stored : block_.leaves) {
    const Column& leaf = *leaves[leaves_.size()];
    LeafRows& rows = leaves_.emplace_back(leaf);
    std::int64_t row_count = 0;
    for (const Piece& piece : stored.pieces) {
      PageDecoder decoder(leaf, piece.codec);
      decode_pages(std::move(*next++), decoder, rows, allowance);
      decode_pages(std::move(*next++), decoder, rows, allowance);
      row_count += piece.row_count;
    }
    rows.find_rows(leaf, allowance);
    if (std::ssize(rows.starts) != row_count + 1 || rows.starts[0].entry != 0 ||
        stored.skipped_rows + block_.row_count > row_count)
      refuse_damage("a column has another number of rows than its row group");
    rows.starts.erase(rows.starts.begin(), rows.starts.begin() + stored.skipped_rows);
  }
}

DecodedBlock::DecodedBlock(const Block& block, const ByteSource& file, Allowance allowance)
    : DecodedBlock(block, read_ranges(block, file), allowance) {}

}  // namespace headrace::parquet

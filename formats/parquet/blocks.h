#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/parquet/pages.h"

namespace headrace::parquet {

// Some pages of one chunk.
struct Piece {
  std::int32_t codec = 0;
  ByteRange dictionary{};  // Empty unless it lies apart from the pages.
  ByteRange pages{};
  std::int64_t row_count = 0;
};

// Consecutive rows of a file that are read and decoded together: some small row groups, one of a
// good size, or a part of a large one. It says all that is needed for that, so no footer is read
// once a file has its index.
struct Block {
  struct Leaf {
    std::vector<Piece> pieces{};
    std::int64_t skipped_rows = 0;  // Its first page may start before the block does.
  };

  // The ranges to read, in the order that DecodedBlock takes them.
  std::vector<ByteRange> ranges() const;

  void write(RowWriter& out) const;
  static Block read(RowReader& in);

  std::int64_t first_row = 0;
  std::int64_t row_count = 0;
  std::vector<Column> columns{};
  std::vector<Leaf> leaves{};      // In the order of `leaves_of`.
  std::int64_t decoded_bytes = 0;  // An estimate, which is not stored.
};

// Cuts a file into blocks. They decide the order of an epoch, so they must never change for the
// same file and columns.
std::vector<Block> plan_blocks(const ByteSource& file, const Footer& footer,
                               const std::vector<Column>& columns);

class DecodedBlock {
 public:
  DecodedBlock(Block block, std::vector<std::string> bytes, Allowance allowance = Allowance());
  // Reads the bytes itself.
  DecodedBlock(const Block& block, const ByteSource& file, Allowance allowance = Allowance());

  const Block& block() const { return block_; }
  // The leaves of a column. Row 0 is the block's first.
  std::span<const LeafRows> leaves(std::size_t column) const {
    return std::span(leaves_).subspan(first_leaves_[column],
                                      first_leaves_[column + 1] - first_leaves_[column]);
  }

 private:
  Block block_;
  std::vector<LeafRows> leaves_;
  std::vector<std::size_t> first_leaves_{0};
};

}  // namespace headrace::parquet

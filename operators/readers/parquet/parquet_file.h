#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/parquet/row_values.h"
#include "formats/parquet/slices.h"
#include "operators/readers/shards/indexer.h"

namespace headrace {

// The files that one entry of `paths` stands for.
std::vector<std::string> find_parquet_files(FolderListings& listings, const std::string& pattern,
                                            LeftOut& left_out);

// A Parquet file while it is indexed. Members throw SampleError if it is bad.
class ParquetFile {
 public:
  // `source` must outlive it.
  explicit ParquetFile(const ByteSource& source);

  const ByteSource& source() const { return *source_; }
  const parquet::Footer& footer() const { return footer_; }
  const parquet::Column& root() const { return root_; }
  std::int64_t row_count() const;
  // By label. Nothing unless `datasets` has written that column as a ClassLabel.
  std::optional<std::vector<std::string>> class_names(const std::string& column) const;

 private:
  const ByteSource* source_;
  parquet::Footer footer_;
  parquet::Column root_;
};

// A leaf's chunks in all row groups, as if they were one. It has the least suitable codec.
parquet::Chunk sum_of_chunks(const ParquetFile& file, const parquet::Column& leaf);
// See formats/parquet/slices.h. The second reads the whole column, and gives a slice for each row.
bool suits_slices(const ParquetFile& file, const parquet::Column& leaf);
std::vector<std::optional<parquet::Slice>> slices_of(const ParquetFile& file,
                                                     const parquet::Column& leaf);

// Gives the rows of some columns in rising order, and decodes only the blocks that hold them.
class RowCursor {
 public:
  // `file` must outlive it.
  RowCursor(const ParquetFile& file, std::vector<parquet::Column> columns)
      : file_(&file), columns_(std::move(columns)) {}

  // Valid until the next call.
  parquet::RowValue at(std::int64_t row, std::size_t column);

 private:
  const ParquetFile* file_;
  std::vector<parquet::Column> columns_;
  std::vector<parquet::Block> blocks_;  // Empty until the first row is asked for.
  std::size_t next_block_ = 0;
  std::optional<parquet::DecodedBlock> decoded_;
};

// The values of a filter's names, row by row. A class label also has its name as its text.
class FilterCells {
 public:
  // A name that is `reserved` is no column, and stays null.
  FilterCells(const ParquetFile& file, const std::vector<std::string>& names,
              const std::string& reserved = "");

  std::vector<Cell> at(std::int64_t row);

 private:
  std::size_t count_;
  std::vector<std::size_t> places_;  // Of each column among the names.
  std::vector<std::vector<std::string>> class_names_;
  std::optional<RowCursor> cursor_;
};

}  // namespace headrace

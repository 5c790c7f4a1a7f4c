#include "operators/readers/parquet/parquet_file.h"

#include "core/system/json.h"
#include "core/system/text.h"
#include "operators/readers/listing/path_search.h"

namespace headrace {

std::vector<std::string> find_parquet_files(FolderListings& listings, const std::string& pattern,
                                            LeftOut& left_out) {
  PathFilters filters{{"*.parquet", "*.parq", "*.pq"}, sidecar_extensions()};
  std::erase(filters.sidecars, ".parquet");
  return search_path(listings, pattern, filters, left_out);
}

ParquetFile::ParquetFile(const ByteSource& source)
    : source_(&source),
      footer_(parquet::Footer::read(source)),
      root_(parquet::Column::of_schema(footer_.schema)) {}

std::int64_t ParquetFile::row_count() const {
  std::int64_t count = 0;
  for (const parquet::RowGroup& group : footer_.groups) count += group.row_count;
  return count;
}

std::optional<std::vector<std::string>> ParquetFile::class_names(const std::string& column) const {
  Json feature = Json::parse(footer_.hugging_face).value_or(Json())["info"]["features"];
  for (const std::string& part : feature.has(column) ? std::vector{column} : split(column, '.'))
    feature = feature[part];
  if (feature["_type"].text() != "ClassLabel") return std::nullopt;
  std::vector<std::string> names;
  for (const Json& name : feature["names"].items()) names.push_back(name.text().value_or(""));
  return names;
}

parquet::Chunk sum_of_chunks(const ParquetFile& file, const parquet::Column& leaf) {
  parquet::Chunk sum;
  for (const parquet::RowGroup& group : file.footer().groups) {
    const parquet::Chunk& chunk = group.chunks[leaf.chunk];
    sum.codec = std::max(sum.codec, chunk.codec);
    sum.value_count = std::min(sum.value_count + chunk.value_count, limits::kSamples);
    sum.unpacked_bytes = std::min(sum.unpacked_bytes + chunk.unpacked_bytes, limits::kSamples);
  }
  return sum;
}

bool suits_slices(const ParquetFile& file, const parquet::Column& leaf) {
  return parquet::suits_slices(leaf, sum_of_chunks(file, leaf));
}

std::vector<std::optional<parquet::Slice>> slices_of(const ParquetFile& file,
                                                     const parquet::Column& leaf) {
  std::vector<std::optional<parquet::Slice>> slices;
  for (std::int64_t end = 0; const parquet::RowGroup& group : file.footer().groups) {
    end += group.row_count;
    parquet::find_slices(file.source(), leaf, group.chunks[leaf.chunk], [&](const auto& slice) {
      if (std::ssize(slices) == std::min(end, limits::kShardMembers))
        parquet::refuse_damage("a column has more rows than its row group");
      slices.push_back(slice);
    });
    if (std::ssize(slices) != end) parquet::refuse_damage("a column lacks some of its rows");
  }
  return slices;
}

parquet::RowValue RowCursor::at(std::int64_t row, std::size_t column) {
  if (blocks_.empty()) blocks_ = parquet::plan_blocks(file_->source(), file_->footer(), columns_);
  const auto holds = [&](const parquet::Block& block) {
    return row < block.first_row + block.row_count;
  };
  if (!decoded_ || !holds(decoded_->block())) {
    while (!holds(blocks_.at(next_block_))) ++next_block_;
    decoded_.emplace(blocks_[next_block_], file_->source());
  }
  return {*decoded_, column, row - decoded_->block().first_row};
}

FilterCells::FilterCells(const ParquetFile& file, const std::vector<std::string>& names,
                         const std::string& reserved)
    : count_(names.size()) {
  std::vector<parquet::Column> columns;
  for (std::size_t place = 0; place < names.size(); ++place) {
    if (names[place] == reserved) continue;
    places_.push_back(place);
    columns.push_back(file.root().select(names[place]).with_files_as_bytes());
    class_names_.push_back(file.class_names(names[place]).value_or(std::vector<std::string>()));
  }
  cursor_.emplace(file, std::move(columns));
}

std::vector<Cell> FilterCells::at(std::int64_t row) {
  std::vector<Cell> cells(count_);
  for (std::size_t column = 0; column < places_.size(); ++column) {
    Cell& cell = cells[places_[column]] = cursor_->at(row, column).as_cell();
    const std::vector<std::string>& names = class_names_[column];
    if (names.empty() || !cell.number) continue;
    // Test sets have the label -1, which has no name.
    cell.text = *cell.number >= 0 && *cell.number < names.size()
                    ? names[static_cast<std::size_t>(*cell.number)]
                    : "";
  }
  return cells;
}

}  // namespace headrace

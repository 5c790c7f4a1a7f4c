#include "operators/readers/parquet/parquet_indexer.h"

#include <fmt/format.h>

#include "core/hash.h"
#include "formats/parquet/slices.h"
#include "operators/readers/parquet/parquet_file.h"
#include "operators/readers/row_filter.h"

namespace headrace {
namespace {

using parquet::Column;
using parquet::OutputType;

// For a table of records: what the columns beside the media may take on average, and what one value
// may.
constexpr std::int64_t kMostSideBytes = 1 << 10;
constexpr std::int64_t kLargestValueHere = 4 << 10;

// Which columns are read in slices. Empty if the file is better read in blocks.
std::vector<bool> choose_slices(const ParquetFile& file, const std::vector<Column>& columns,
                                const std::vector<OutputType>& types) {
  std::vector<bool> is_sliced;
  double side_bytes = 0;
  for (const Column& column : columns) {
    const Column* leaf = column.only_leaf();
    const bool is_bytes = types[is_sliced.size()].kind == OutputType::Kind::bytes;
    is_sliced.push_back(is_bytes && suits_slices(file, *leaf));
    if (is_sliced.back()) continue;
    std::vector<const Column*> leaves;
    column.add_leaves(leaves);
    for (const Column* part : leaves) {
      const parquet::Chunk sum = sum_of_chunks(file, *part);
      side_bytes +=
          std::max<double>(sum.unpacked_bytes, 1.0 * sum.value_count * part->type.width());
    }
  }
  const bool suits = std::ranges::count(is_sliced, true) > 0 &&
                     side_bytes <= 1.0 * kMostSideBytes * file.row_count();
  return suits ? is_sliced : std::vector<bool>();
}

class ParquetIndexer final : public Indexer {
 public:
  explicit ParquetIndexer(const BoundNode& node)
      : node_(node),
        filter_(node),
        types_(output_types_of(node)),
        may_slice_((node.flag("random_shuffle") || filter_.has_lengths()) &&
                   (!node.has("shuffle_window") || node.integer("shuffle_window") == 0)) {}

  std::string settings() const override {
    return settings_of(node_, {"columns", "types", "null_value", "where", "bucket_by"}) +
           (may_slice_ ? " slices" : "");
  }
  std::vector<std::string> find(FolderListings& listings, const std::string& pattern,
                                LeftOut& left_out) override {
    return find_parquet_files(listings, pattern, left_out);
  }

  void index(ShardScan& scan) const override {
    const ParquetFile file(scan.source);
    std::vector<Column> columns;
    RowWriter classes;
    for (const std::string& name : node_.list<std::string>("columns")) {
      const OutputType& type = types_[columns.size()];
      columns.push_back(type.select(file.root(), name));
      if (type.kind != OutputType::Kind::label) continue;
      RowWriter names;
      for (const std::string& text : file.class_names(name).value_or(std::vector<std::string>()))
        names.add_text(text);
      classes.add_text(names.bytes);
    }
    scan.summary.findings = std::move(classes.bytes);
    const std::vector<bool> kept = judge_rows(file, scan.summary.lengths);
    const std::vector<bool> is_sliced =
        may_slice_ ? choose_slices(file, columns, types_) : std::vector<bool>();
    is_sliced.empty() ? add_blocks(file, columns, kept, scan)
                      : add_records(file, columns, is_sliced, kept, scan);

    Hasher hasher;
    hasher.add_text(scan.summary.findings);
    for (const parquet::RowGroup& group : file.footer().groups) {
      hasher.add_number(group.row_count);
      for (const Column* leaf : parquet::leaves_of(columns))
        hasher.add_number(group.chunks[leaf->chunk].pages.size);
    }
    for (std::int64_t row = 0; row < std::ssize(kept); ++row) {
      if (!kept[row]) hasher.add_number(row);
    }
    scan.summary.fingerprint = hasher.hex();
  }

 private:
  // Empty without a filter.
  std::vector<bool> judge_rows(const ParquetFile& file, std::vector<float>& lengths) const {
    std::vector<bool> kept;
    if (!filter_.is_set()) return kept;
    FilterCells cells(file, filter_.names());
    for (std::int64_t row = 0, count = file.row_count(); row < count; ++row) {
      file.source().cancellation.check();
      const std::vector<Cell> values = cells.at(row);
      try {
        kept.push_back(filter_.admits(values, lengths));
      } catch (const Error& error) {
        throw SampleError(fmt::format("row {}: {}", row, error.what()));
      }
    }
    return kept;
  }

  static void add_blocks(const ParquetFile& file, const std::vector<Column>& columns,
                         const std::vector<bool>& kept, ShardScan& scan) {
    for (const parquet::Block& block :
         parquet::plan_blocks(file.source(), file.footer(), columns)) {
      std::int64_t count = block.row_count;
      std::string bits(kept.empty() ? 0 : (count + 7) / 8, '\0');
      for (std::int64_t row = 0; row < block.row_count && !kept.empty(); ++row) {
        bits[row / 8] =
            static_cast<char>(bits[row / 8] | int{kept[block.first_row + row]} << row % 8);
        if (!kept[block.first_row + row]) --count;
      }
      if (count == 0) continue;
      RowWriter row;
      block.write(row);
      if (count < block.row_count) row.add_text(bits);
      scan.rows.push_back(std::move(row.bytes));
      scan.summary.extents.push_back(count);
      scan.summary.block_rows.push_back(1);
      scan.summary.decoded_bytes += block.decoded_bytes;
    }
  }

  void add_records(const ParquetFile& file, const std::vector<Column>& columns,
                   const std::vector<bool>& is_sliced, const std::vector<bool>& kept,
                   ShardScan& scan) const {
    std::vector<std::vector<std::optional<parquet::Slice>>> slices(columns.size());
    std::vector<RowCursor> cursors;
    for (std::size_t output = 0; output < columns.size(); ++output) {
      if (is_sliced[output]) slices[output] = slices_of(file, *columns[output].only_leaf());
      cursors.emplace_back(file, std::vector{columns[output]});
    }
    for (std::int64_t row = 0, count = file.row_count(); row < count; ++row) {
      if (!kept.empty() && !kept[row]) continue;
      RowWriter out;
      out.add(row);
      for (std::size_t output = 0; output < columns.size(); ++output) {
        if (!is_sliced[output] || !slices[output][row]) {
          add_value(cursors[output].at(row, 0), types_[output], out);
          continue;
        }
        slices[output][row]->write(out.add(static_cast<int>(ValuePlace::slice)));
      }
      scan.rows.push_back(std::move(out.bytes));
    }
  }

  void add_value(const parquet::RowValue& value, const OutputType& type, RowWriter& out) const {
    Tensor tensor;
    try {
      tensor = value.as(type, null_value_of(node_));
    } catch (const SampleError& error) {
      out.add(static_cast<int>(ValuePlace::bad)).add_text(error.what());
      return;
    }
    if (tensor.size_bytes() > kLargestValueHere) {
      RowWriter block;
      value.block.block().write(block);
      out.add(static_cast<int>(ValuePlace::in_block)).add(value.block.block().first_row);
      out.add_text(block.bytes);
      return;
    }
    out.add(static_cast<int>(ValuePlace::here)).add(tensor.shape().rank());
    for (const std::int64_t extent : tensor.shape()) out.add(extent);
    out.add_text(tensor.chars());
  }

  const BoundNode& node_;
  RowFilter filter_;
  std::vector<OutputType> types_;
  bool may_slice_;
};

}  // namespace

std::vector<OutputType> output_types_of(const BoundNode& node) {
  std::vector<OutputType> types;
  for (const std::string& name : node.list<std::string>("types"))
    types.push_back(OutputType::named(name));
  if (types.empty() || types.size() != node.list<std::string>("columns").size())
    throw GraphError("needs some 'columns', and one of 'types' for each");
  return types;
}

std::optional<double> null_value_of(const BoundNode& node) {
  return node.has("null_value") ? std::optional(node.real("null_value")) : std::nullopt;
}

std::unique_ptr<Indexer> make_parquet_indexer(const BoundNode& node, const Storage& /*storage*/) {
  return std::make_unique<ParquetIndexer>(node);
}

}  // namespace headrace

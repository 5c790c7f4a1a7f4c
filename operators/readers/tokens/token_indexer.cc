// What readers.tokens stores of a file: a row for each TokenGroup.

#include <fmt/format.h>

#include "core/file.h"
#include "core/hash.h"
#include "operators/readers/listing/path_search.h"
#include "operators/readers/parquet/parquet_file.h"
#include "operators/readers/row_filter.h"
#include "operators/readers/tokens/token_group.h"

namespace headrace {
namespace {

constexpr const char* kLengthName = "length";

// Gathers a file's documents into groups.
class GroupWriter {
 public:
  GroupWriter(const BoundNode& node, const RowFilter& filter, ShardScan& scan)
      : filter_(filter),
        scan_(scan),
        packing_(node.choice<Packing>("packing")),
        sequence_length_(node.integer("sequence_length")) {}

  // `cells` has one for each name of the filter.
  void add(const TokenSource& source, Document document, std::vector<Cell> cells) {
    scan_.source.cancellation.check();
    const std::int64_t number = count_++;
    try {
      if (document.length == 0 || (filter_.is_set() && !admits(document.length, cells))) return;
    } catch (const Error& error) {
      throw SampleError(fmt::format("document {}: {}", number, error.what()));
    }
    documents_.push_back(document);
    tokens_ += document.length;
    if (TokenGroup::is_full(std::ssize(documents_), tokens_, sequence_length_)) end_group(source);
  }

  // Returns whether the block has given any group.
  bool end_block(const TokenSource& source) {
    if (!documents_.empty()) end_group(source);
    const std::int64_t rows =
        std::ssize(scan_.rows) - std::exchange(block_start_, std::ssize(scan_.rows));
    if (rows > 0) scan_.summary.block_rows.push_back(rows);
    return rows > 0;
  }

  Hasher fingerprint;

 private:
  bool admits(std::int64_t length, std::vector<Cell>& cells) {
    const auto with_length = [&](std::int64_t tokens) -> const std::vector<Cell>& {
      for (std::size_t name = 0; name < cells.size(); ++name) {
        if (filter_.names()[name] == kLengthName) cells[name].number = tokens;
      }
      return cells;
    };
    if (!filter_.keeps(with_length(length))) return false;
    for (; filter_.has_lengths() && length > 0; length -= sequence_length_)
      scan_.summary.lengths.push_back(
          filter_.length_of(with_length(std::min(length, sequence_length_))));
    return true;
  }

  void end_group(const TokenSource& source) {
    scan_.rows.push_back(TokenGroup::write(source, documents_, packing_, sequence_length_,
                                           scan_.summary.extents.emplace_back()));
    fingerprint.add_bytes(std::as_bytes(std::span(documents_)));
    documents_.clear();
    tokens_ = 0;
  }

  const RowFilter& filter_;
  ShardScan& scan_;
  Packing packing_;
  std::int64_t sequence_length_;
  std::int64_t count_ = 0;
  std::int64_t block_start_ = 0;
  std::vector<Document> documents_;
  std::int64_t tokens_ = 0;
};

class TokenIndexer final : public Indexer {
 public:
  TokenIndexer(const BoundNode& node, const Storage& storage)
      : node_(node), storage_(storage), filter_(node) {
    for (const std::string& name : filter_.names()) {
      if (name != kLengthName && !node.has("column"))
        throw GraphError(fmt::format("a document has no '{}', only a `length`", name));
    }
  }

  std::string settings() const override {
    return settings_of(node_, {"column", "token_dtype", "document_end", "packing",
                               "sequence_length", "where", "bucket_by"});
  }

  std::vector<std::string> find(FolderListings& listings, const std::string& pattern,
                                LeftOut& left_out) override {
    if (node_.has("column")) return find_parquet_files(listings, pattern, left_out);
    const std::string extension = extension_of(pattern);
    if (extension == ".parquet") throw GraphError("needs argument 'column' for a Parquet file");
    const PathFilters filters{{"*.bin", "*.npy"}, sidecar_extensions()};
    std::string path =
        extension == ".idx" ? with_ending(pattern, extension.size(), ".bin") : pattern;
    if (is_prefix(path)) path = with_ending(path, 0, ".bin");
    return search_path(listings, path, filters, left_out);
  }

  std::string companion_version(const std::string& location) const override {
    const std::optional<StoredObject> index = megatron_index_of(location);
    return index ? fmt::format("{} {}", index->size_bytes, index->version) : "";
  }

  void index(ShardScan& scan) const override {
    GroupWriter groups(node_, filter_, scan);
    node_.has("column") ? add_parquet(scan, groups) : add_file(scan, groups);
    scan.summary.fingerprint = groups.fingerprint.hex();
  }

 private:
  std::optional<StoredObject> probe_if_there(const std::string& location) const {
    try {
      return storage_.probe(location);
    } catch (const FileError&) {
      return std::nullopt;
    } catch (const AccessRefused&) {
      return std::nullopt;
    }
  }

  // Megatron names a pair of files by what their names share.
  bool is_prefix(const std::string& path) const {
    const std::string extension = extension_of(path);
    if (extension == ".bin" || extension == ".npy" || without_query(path).ends_with('/'))
      return false;
    return probe_if_there(storage_.locate(with_ending(expand_braces(path).front(), 0, ".bin")))
        .has_value();
  }

  std::optional<StoredObject> megatron_index_of(const std::string& location) const {
    if (node_.has("column") || extension_of(location) != ".bin") return std::nullopt;
    const std::string index = with_ending(location, 4, ".idx");
    if (is_url(index)) return probe_if_there(index);
    // One that is there but cannot be read is an error.
    std::error_code absent;
    return std::filesystem::exists(index, absent) ? std::optional(storage_.probe(index))
                                                  : std::nullopt;
  }

  TokenLayout layout_of(const ByteSource& file) const {
    if (const std::optional<TokenLayout> layout = TokenLayout::from_header(file)) return *layout;
    if (!node_.has("token_dtype")) {
      throw SampleError(
          "it has no header and no .idx beside it, so give 'token_dtype', such as uint16, or for a "
          "Parquet file 'column'");
    }
    return TokenLayout::of_plain_file(file, dtype_named(node_.text("token_dtype")));
  }

  void add_file(ShardScan& scan, GroupWriter& groups) const {
    const ByteSource& file = scan.source;
    TokenSource source;
    const auto add = [&](Document document) {
      groups.add(source, document, std::vector<Cell>(filter_.names().size()));
    };
    if (const std::optional<StoredObject> object = megatron_index_of(scan.location)) {
      ByteSource index = source_of(storage_.open(*object, Storage::Reuse::never), object->location,
                                   file.cancellation);
      index.block_bytes = std::max<std::int64_t>(index.block_bytes, 1 << 20);
      source.dtype = megatron_dtype(index);
      read_megatron_index(index, file.size, add);
    } else {
      const TokenLayout layout = layout_of(file);
      source = {layout.dtype, layout.data_offset};
      find_documents(
          file, layout,
          node_.has("document_end") ? std::optional(node_.integer("document_end")) : std::nullopt,
          add);
    }
    groups.end_block(source);
    // Files of one size would otherwise look alike.
    std::string start(std::min<std::int64_t>(file.size - source.data_offset, 1024), '\0');
    if (!start.empty()) file.read(source.data_offset, std::as_writable_bytes(std::span(start)));
    groups.fingerprint.add_text(start);
  }

  void add_parquet(ShardScan& scan, GroupWriter& groups) const {
    const ParquetFile file(scan.source);
    const parquet::Column column = file.root().select(node_.text("column"));
    const parquet::OutputType type = parquet::OutputType::usual_for(column);
    const parquet::Column* leaf = column.only_leaf();
    if (type.kind != parquet::OutputType::Kind::number || type.lists != 1 || is_float(type.dtype) ||
        (leaf->type.width() != 4 && leaf->type.width() != 8)) {
      throw SampleError(fmt::format("column '{}' has the type {}, and not a list of integers",
                                    column.name, type.name()));
    }
    // Narrower integers are stored in 32 bits.
    const DType dtype = size_of(type.dtype) < 4 ? DType::int32 : type.dtype;
    FilterCells cells(file, filter_.names(), kLengthName);
    for (const parquet::Block& block : parquet::plan_blocks(scan.source, file.footer(), {column})) {
      const parquet::DecodedBlock decoded(block, scan.source);
      RowWriter stored;
      block.write(stored);
      const TokenSource source{dtype, 0, block.first_row, stored.bytes};
      const auto& starts = decoded.leaves(0)[0].starts;
      for (std::int64_t row = 0; row < block.row_count; ++row) {
        const std::int64_t length = starts[row + 1].value - starts[row].value;
        const std::int64_t entries = starts[row + 1].entry - starts[row].entry;
        if (entries > std::max<std::int64_t>(length, 1))
          throw SampleError(
              fmt::format("row {} has a null among its tokens", block.first_row + row));
        groups.add(source, {starts[row].value, length}, cells.at(block.first_row + row));
      }
      groups.fingerprint.add_text(
          std::string_view(decoded.leaves(0)[0].values.fixed).substr(0, 1024));
      if (groups.end_block(source)) scan.summary.decoded_bytes += block.decoded_bytes;
    }
  }

  const BoundNode& node_;
  const Storage& storage_;
  RowFilter filter_;
};

}  // namespace

std::unique_ptr<Indexer> make_token_indexer(const BoundNode& node, const Storage& storage) {
  return std::make_unique<TokenIndexer>(node, storage);
}

}  // namespace headrace

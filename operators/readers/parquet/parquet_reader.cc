#include <fmt/format.h>

#include "core/file.h"
#include "core/system/memo.h"
#include "core/system/text.h"
#include "formats/parquet/slices.h"
#include "operators/families.h"
#include "operators/readers/parquet/block_cache.h"
#include "operators/readers/parquet/parquet_file.h"
#include "operators/readers/parquet/parquet_indexer.h"
#include "operators/readers/row_filter.h"
#include "operators/readers/shards/shard_reader.h"

namespace headrace {
namespace {

// Where other files need a block order, a file whose rows are read one by one counts as blocks of
// this many.
constexpr std::int64_t kSlicedRowsPerBlock = 256;

class ParquetReader final : public ShardReader {
 public:
  ParquetReader(const BoundNode& node, const Resources& resources)
      : ShardReader(node, resources, make_parquet_indexer),
        types_(output_types_of(node)),
        null_value_(null_value_of(node)),
        max_bytes_(node.integer("max_file_bytes")),
        cache_(node, shards()) {
    std::vector<std::int64_t> counts(shards().size());
    for (std::size_t shard = 0; shard < shards().size(); ++shard) counts[shard] = add_blocks(shard);
    Contents contents = contents_with(counts);
    contents.blocks = {block_ends_, cache_.window()};
    contents.class_names = class_names();
    announce(std::move(contents));
  }

 private:
  bool is_sliced(std::size_t shard) const { return shards().summary(shard).extents.empty(); }

  // Returns the shard's records.
  std::int64_t add_blocks(std::size_t shard) {
    const ShardSummary& summary = shards().summary(shard);
    const std::int64_t step =
        !is_sliced(shard) ? 1 : (cache_.window() > 0 ? kSlicedRowsPerBlock : INT32_MAX);
    const std::int64_t before = block_ends_.empty() ? 0 : block_ends_.back();
    std::int64_t count = 0;
    for (std::int64_t row = 0; row < summary.row_count; row += step) {
      count += is_sliced(shard) ? std::min(step, summary.row_count - row) : summary.extents[row];
      block_starts_.push_back({shard, row});
      block_ends_.push_back(before + count);
    }
    return count;
  }

  // Of the first column of labels. A label must mean the same in every file.
  std::vector<std::string> class_names() const {
    const std::string& findings = shards().summary(0).findings;
    for (std::size_t shard = 1; shard < shards().size(); ++shard) {
      if (shards().summary(shard).findings == findings) continue;
      throw GraphError(
          fmt::format("{} and {} have different classes; to take the numbers as they "
                      "are, give the type int64",
                      shards().name(0), shards().name(shard)));
    }
    std::vector<std::string> names;
    for (RowReader in(findings.empty() ? "" : RowReader(findings).text()); !in.is_over();)
      names.emplace_back(in.text());
    return names;
  }

  // The table's first row for the record's block, and the record's place in that block.
  std::pair<ShardSet::Place, std::int64_t> find(std::int64_t record) const {
    const std::size_t block = std::ranges::upper_bound(block_ends_, record) - block_ends_.begin();
    return {block_starts_[block], record - (block == 0 ? 0 : block_ends_[block - 1])};
  }

  void request(std::int64_t record, RecordReads& reads) const override {
    const auto [place, index] = find(record);
    const std::size_t shard = place.shard;
    if (is_sliced(shard)) {
      return shards().with_row({shard, place.row + index}, reads,
                               [this, shard, &reads](std::string_view row) {
                                 read_record(shard, RowReader(row), reads);
                               });
    }
    const SharedLoads::Key key{static_cast<std::int64_t>(shard), place.row, -1};
    const auto give = [this, shard, nth = index,
                       &reads](const std::shared_ptr<const BlockCache::Entry>& entry) {
      const std::int64_t row = entry->kept_rows.empty() ? nth : entry->kept_rows.at(nth);
      name_sample(shard, entry->decoded.block().first_row + row, reads.sample());
      for (std::size_t output = 0; output < types_.size(); ++output)
        give_value({entry->decoded, output, row}, static_cast<int>(output), reads.sample());
    };
    if (const auto entry = cache_.find(key)) return give(entry);
    shards().with_row(place, reads, [this, key, give, &reads](std::string_view row) {
      cache_.with_block(key, row, reads, give);
    });
  }

  void name_sample(std::size_t shard, std::int64_t row, SampleContext& sample) const {
    sample.set_origin(fmt::format("{}, row {}", shards().name(shard), row));
  }

  void check_size(std::int64_t bytes, int output) const {
    if (bytes <= max_bytes_) return;
    throw SampleError(fmt::format("column '{}' has {} bytes; the limit is {}",
                                  node().list<std::string>("columns")[output], bytes, max_bytes_));
  }

  void give_bytes(int output, const Shape& shape, std::string_view bytes,
                  SampleContext& sample) const {
    check_size(std::ssize(bytes), output);
    const std::span<std::byte> room = sample.allocate_output(output, shape).mutable_bytes();
    if (room.size() != bytes.size()) throw Error("the index does not fit its file");
    std::ranges::copy(std::as_bytes(std::span(bytes)), room.begin());
  }

  void give_value(const parquet::RowValue& value, int output, SampleContext& sample) const {
    if (value.row < 0 || value.row >= value.block.block().row_count ||
        value.column >= value.block.block().columns.size())
      throw Error("the index does not fit its file");
    const Tensor tensor = value.as(types_[output], null_value_);
    give_bytes(output, tensor.shape(), tensor.chars(), sample);
  }

  void read_record(std::size_t shard, RowReader in, RecordReads& reads) const {
    SampleContext& sample = reads.sample();
    const auto next = [&] { return in.count(limits::kSamples); };
    const std::int64_t row = next();
    name_sample(shard, row, sample);
    std::vector<RecordReads::Part> parts;
    for (int output = 0; output < std::ssize(types_); ++output) {
      const auto place = static_cast<ValuePlace>(in.count(static_cast<int>(ValuePlace::in_block)));
      if (place == ValuePlace::bad) throw SampleError(in.text());
      if (place == ValuePlace::here) {
        std::vector<std::int64_t> extents(in.count(limits::kRank));
        std::ranges::generate(extents, next);
        give_bytes(output, Shape(extents), in.text(), sample);
      } else if (place == ValuePlace::slice) {
        add_slice(parquet::Slice::read(in), output, parts, reads);
      } else {
        const std::int64_t first_row = next();
        cache_.with_block({static_cast<std::int64_t>(shard), first_row, output}, in.text(), reads,
                          [=, this, &sample](const auto& entry) {
                            give_value({entry->decoded, 0, row - first_row}, output, sample);
                          });
      }
    }
    if (!parts.empty()) reads.add_parts(shards().open(shard), parts);
  }

  void add_slice(const parquet::Slice& slice, int output, std::vector<RecordReads::Part>& parts,
                 RecordReads& reads) const {
    check_size(slice.size, output);
    parts.push_back({slice.stored.offset, slice.stored.size,
                     slice.is_plain() ? output : RecordReads::kScratch});
    if (slice.is_plain()) return;
    const std::span<std::byte> room =
        reads.sample().allocate_output(output, {slice.size}).mutable_bytes();
    reads.then([slice, room, part = parts.size() - 1, &reads] {
      slice.unpack(reads[part].chars(), {reinterpret_cast<char*>(room.data()), room.size()});
    });
  }

  std::string record_name(std::int64_t record) const override {
    return shards().name(find(record).first.shard);
  }

  std::vector<parquet::OutputType> types_;
  std::optional<double> null_value_;
  std::int64_t max_bytes_;
  BlockCache cache_;
  std::vector<ShardSet::Place> block_starts_;
  std::vector<std::int64_t> block_ends_;  // The records in each block and those before it.
};

std::vector<std::string> usual_types(const std::string& pattern,
                                     const std::vector<std::string>& columns) {
  const Storage storage;
  FolderListings listings(storage);
  LeftOut unreported;
  const std::string location = find_parquet_files(listings, pattern, unreported).front();
  const ByteSource source = source_of(storage.open(storage.probe(location)), location, {});
  try {
    const ParquetFile file(source);
    std::vector<std::string> types;
    for (const std::string& name : columns) {
      parquet::OutputType type = parquet::OutputType::usual_for(file.root().select(name));
      if (type.kind == parquet::OutputType::Kind::number && type.lists == 0 &&
          file.class_names(name))
        type.kind = parquet::OutputType::Kind::label;
      types.push_back(type.name());
    }
    return types;
  } catch (const SampleError& error) {
    throw FileError(location, error.what());
  }
}

// Takes the types that are not given from the first file.
void fill_in_types(BoundNode& node) {
  if (!node.has("paths") || !node.has("columns")) return;
  check_path_arguments(node);
  const std::vector<std::string> columns = node.list<std::string>("columns");
  std::vector<std::string> types = node.list<std::string>("types");
  if (!node.has("types")) types.assign(columns.size(), "auto");
  if (types.size() != columns.size() || std::ranges::count(types, "auto") == 0) return;
  const std::string pattern = node.list<std::string>("paths").front();
  const auto look = [&] { return usual_types(pattern, columns); };
  // Debug mode builds the graph again for every step, which a server should not feel.
  static Memo<std::pair<std::string, std::vector<std::string>>, std::vector<std::string>> of_urls(
      16);
  std::vector<std::string> usual;
  try {
    usual = is_url(pattern) ? *of_urls.get({pattern, columns}, look) : look();
  } catch (const UnreadableFile& error) {
    throw GraphError(fmt::format("{}; if only nodes have the files, give 'types'", error.what()));
  }
  for (std::size_t output = 0; output < types.size(); ++output) {
    if (types[output] == "auto") types[output] = usual[output];
  }
  node.vertex.arguments["types"] = types;
}

std::vector<TensorSpec> infer_parquet(const BoundNode& node) {
  check_path_arguments(node);
  RowFilter::check(node);
  std::vector<TensorSpec> specs;
  for (const parquet::OutputType& type : output_types_of(node)) specs.push_back(type.spec());
  return specs;
}

}  // namespace

void add_parquet_reader(Registry& registry) {
  std::vector<ArgumentSpec> arguments = shard_arguments("Parquet file");
  arguments.insert(
      arguments.end(),
      {arg::texts("columns", "The column for each output. `a.b` is a member of a struct.")
           .required(),
       arg::texts(
           "types",
           "For each column: `class`, `text`, `json`, `bytes`, a dtype, `list of` one of the "
           "last two, or `auto`. By default the first file tells them."),
       arg::real("null_value",
                 "Stands for a null number, and makes a null text or list empty. Without it a null "
                 "float is NaN, and any other null makes a bad sample."),
       shuffle_window_argument("How many blocks are shuffled together, or 0 for all. By default as "
                               "many as take 256 MiB "
                               "once decoded, and all if rows can be read singly.")});
  std::ranges::copy(RowFilter::arguments("the columns"), std::back_inserter(arguments));
  registry.add<ParquetReader>(reader_schema({
      .name = "readers.parquet",
      .doc =
          "Reads the rows of Parquet files. A number has the shape [1]. Hugging Face's image, "
          "audio and video columns give the bytes of their files, and its class labels an int32.",
      .outputs_argument = "columns",
      .arguments = arguments,
      .renamed_arguments = {{"path", "paths"}},
      .look_at_data = fill_in_types,
      .infer = infer_parquet,
  }));
}

}  // namespace headrace

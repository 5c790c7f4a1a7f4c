#include <fmt/format.h>

#include <numeric>

#include "core/hash.h"
#include "operators/families.h"
#include "operators/readers/parquet/block_cache.h"
#include "operators/readers/row_filter.h"
#include "operators/readers/shards/shard_reader.h"
#include "operators/readers/tokens/token_group.h"

namespace headrace {
namespace {

// A record is a sequence. Groups are measured in units, which are tokens under `join` and sequences
// otherwise. Joining goes on from group to group within a stream, and pads only the stream's last
// sequence. All files are one stream, unless weights or a block order keep some apart.
class TokenReader final : public ShardReader {
 public:
  TokenReader(const BoundNode& node, const Resources& resources)
      : ShardReader(node, resources, make_token_indexer),
        packing_(node.choice<Packing>("packing")),
        length_(node.integer("sequence_length")),
        units_per_sequence_(packing_ == Packing::join ? length_ : 1),
        padding_(node.integer("padding_token")),
        shuffles_(node.flag("random_shuffle")),
        cache_(node, shards()) {
    std::vector<std::int64_t> counts(shards().size());
    std::int64_t block_count = 0;
    for (std::size_t shard = 0; shard < shards().size(); ++shard) {
      for (const std::int64_t extent : shards().summary(shard).extents)
        group_starts_.push_back(group_starts_.back() + extent);
      block_count += std::ssize(shards().summary(shard).block_rows);
    }
    const bool has_windows = cache_.window() > 0 && cache_.window() < block_count;
    for (std::size_t shard = 0, group = 0; shard < shards().size(); ++shard) {
      const bool ends_stream =
          shard + 1 == shards().size() ||
          (node.has("weights") && shards().path_of(shard) != shards().path_of(shard + 1));
      for (const std::int64_t rows : shards().summary(shard).block_rows) {
        group += rows;
        if (has_windows) counts[shard] += end_stream(group);
      }
      if (ends_stream) counts[shard] += end_stream(group);
    }
    Contents contents = contents_with(counts);
    if (has_windows)
      contents.blocks = {{first_records_.begin() + 1, first_records_.end()}, cache_.window()};
    announce(std::move(contents));
  }

 private:
  // A sample while its parts come in.
  struct Sequence {
    std::span<std::int64_t> tokens{};
    std::span<std::int64_t> positions{};
    std::span<std::int64_t> segments{};
    std::int64_t filled = 0;
    std::int64_t segment = 0;
  };

  // Returns the sequences of the stream that ends before `group`.
  std::int64_t end_stream(std::size_t group) {
    const std::int64_t units = group_starts_.at(group) - first_units_.back();
    if (units == 0) return 0;
    const std::int64_t count = (units + units_per_sequence_ - 1) / units_per_sequence_;
    first_units_.push_back(group_starts_[group]);
    first_records_.push_back(first_records_.back() + count);
    return count;
  }

  // Its first unit, and the end of its last.
  std::pair<std::int64_t, std::int64_t> units_of(std::int64_t record) const {
    const std::size_t stream =
        std::ranges::upper_bound(first_records_, record) - first_records_.begin() - 1;
    const std::int64_t first =
        first_units_[stream] + (record - first_records_[stream]) * units_per_sequence_;
    return {first, std::min(first + units_per_sequence_, first_units_[stream + 1])};
  }

  std::int64_t group_of(std::int64_t unit) const {
    return std::ranges::upper_bound(group_starts_, unit) - group_starts_.begin() - 1;
  }

  void request(std::int64_t record, RecordReads& reads) const override {
    const auto [first, end] = units_of(record);
    read_from(first, end, {}, reads);
  }

  void read_from(std::int64_t unit, std::int64_t end, const Sequence& so_far,
                 RecordReads& reads) const {
    const std::int64_t number = group_of(unit);
    const ShardSet::Place place = shards().find(number);
    shards().with_row(place, reads, [=, this, &reads](std::string_view row) {
      SampleContext& sample = reads.sample();
      const TokenGroup group(row, length_);
      RandomStream random({sample.node().random_key.seed, hash64("headrace.documents")},
                          sample.epoch(), number);
      const std::int64_t first = unit - group_starts_[number];
      const std::vector<Document> parts =
          packing_ == Packing::join ? group.joined(first, end - unit, shuffles_ ? &random : nullptr)
                                    : group.packed(first, packing_);
      Sequence sequence = so_far.tokens.empty() ? allocate(parts, sample) : so_far;
      const std::span<std::int64_t> room = sequence.tokens.subspan(sequence.filled);
      for (const Document& part : parts) number_part(part.length, sequence);
      read_parts(place.shard, group.source(), parts, room, reads);
      if (const std::int64_t next = group_starts_[number + 1]; next < end)
        return reads.then([=, this, &reads] { read_from(next, end, sequence, reads); });
      std::ranges::fill(sequence.tokens.subspan(sequence.filled), padding_);
      std::ranges::fill(sequence.positions.subspan(sequence.filled), 0);
      std::ranges::fill(sequence.segments.subspan(sequence.filled), 0);
    });
  }

  Sequence allocate(const std::vector<Document>& parts, SampleContext& sample) const {
    const Shape shape{packing_ == Packing::none ? parts.at(0).length : length_};
    const auto output = [&](int index) {
      return sample.allocate_output(index, shape).mutable_values<std::int64_t>();
    };
    return {output(0), output(1), output(2)};
  }

  static void number_part(std::int64_t length, Sequence& sequence) {
    if (length > std::ssize(sequence.tokens) - sequence.filled)
      throw Error("the index does not fit its file");
    std::iota(&sequence.positions[sequence.filled], &sequence.positions[sequence.filled] + length,
              0);
    std::ranges::fill(sequence.segments.subspan(sequence.filled, length), ++sequence.segment);
    sequence.filled += length;
  }

  void read_parts(std::size_t shard, const TokenSource& source, const std::vector<Document>& parts,
                  std::span<std::int64_t> room, RecordReads& reads) const {
    const DType dtype = source.dtype;
    const std::int64_t width = size_of(dtype);
    // `bytes_of` takes a part's number.
    const auto widen = [=](const auto& bytes_of) {
      for (std::size_t index = 0, filled = 0; index < parts.size();
           filled += parts[index++].length) {
        const std::string_view bytes = bytes_of(index, parts[index]);
        if (std::ssize(bytes) != parts[index].length * width)
          throw Error("the index does not fit its file");
        widen_tokens(dtype, bytes, room.subspan(filled, parts[index].length));
      }
    };
    if (!source.block.empty()) {
      const SharedLoads::Key key{static_cast<std::int64_t>(shard), source.block_number};
      return cache_.with_block(key, source.block, reads, [=](const auto& entry) {
        const std::string_view values = entry->decoded.leaves(0)[0].values.fixed;
        widen([&](std::size_t /*index*/, Document part) {
          return values.substr(part.first * width, part.length * width);
        });
      });
    }
    std::vector<RecordReads::Part> ranges;
    ranges.reserve(parts.size());
    for (const Document& part : parts)
      ranges.push_back({source.data_offset + part.first * width, part.length * width});
    const std::size_t before = reads.size();
    reads.add_parts(shards().open(shard), ranges);
    reads.then([widen, before, &reads] {
      widen([&](std::size_t index, Document /*part*/) { return reads[before + index].chars(); });
    });
  }

  std::string record_name(std::int64_t record) const override {
    return fmt::format("{}, sequence {}",
                       shards().name(shards().find(group_of(units_of(record).first)).shard),
                       record);
  }

  Packing packing_;
  std::int64_t length_;
  std::int64_t units_per_sequence_;
  std::int64_t padding_;
  bool shuffles_;
  BlockCache cache_;
  // Each of these has one more entry, for the end.
  std::vector<std::int64_t> group_starts_{0};   // In units.
  std::vector<std::int64_t> first_units_{0};    // Of each stream.
  std::vector<std::int64_t> first_records_{0};  // Of each stream.
};

std::vector<TensorSpec> infer_tokens(const BoundNode& node) {
  check_path_arguments(node);
  RowFilter::check(node);
  node.exclude_each_other({"column", "token_dtype"});
  node.exclude_each_other({"column", "document_end"});
  const bool is_packed = node.choice<Packing>("packing") != Packing::none;
  if (is_packed && node.has("bucket_by"))
    throw GraphError("packed sequences have one length, so 'bucket_by' needs packing none");
  return std::vector<TensorSpec>(
      3, {DType::int64, {is_packed ? node.integer("sequence_length") : kVaries}});
}

}  // namespace

void add_token_reader(Registry& registry) {
  std::vector<ArgumentSpec> arguments = shard_arguments("token file or Megatron's prefix");
  arguments.insert(
      arguments.end(),
      {arg::integer("sequence_length", "The tokens in a sample.").required().within(1, 1 << 26),
       arg::text("packing",
                 "`join` joins documents and cuts them anywhere. `best_fit` cuts only those longer "
                 "than a sequence, and pads. `none` gives each document or cut alone, unpadded.",
                 "join")
           .one_of({"join", "best_fit", "none"}),
       arg::integer("padding_token", "Fills a sequence that is not full.", 0),
       arg::text("token_dtype", "Of files that have neither a header nor an `.idx`.")
           .one_of({"uint8", "uint16", "int16", "uint32", "int32", "uint64", "int64"}),
       arg::integer("document_end", "The token that ends a document, in files without an `.idx`."),
       arg::text(
           "column",
           "Reads Parquet files, in which this column has a list of tokens for each document."),
       shuffle_window_argument("As for `readers.parquet`. Any other file is one block.")});
  std::ranges::copy(RowFilter::arguments("a document's `length` and any Parquet columns"),
                    std::back_inserter(arguments));
  registry.add<TokenReader>(reader_schema({
      .name = "readers.tokens",
      .doc =
          "Makes sequences of tokenized documents, with every token once in an epoch. "
          "`positions` count from 0 in each document's part of a sequence, and `segments` number "
          "those parts from 1, with 0 for padding. All three are int64.",
      .outputs = {"tokens", "positions", "segments"},
      .arguments = arguments,
      .renamed_arguments = {{"path", "paths"}},
      .infer = infer_tokens,
  }));
}

}  // namespace headrace

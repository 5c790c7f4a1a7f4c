#include <fmt/format.h>

#include <array>
#include <mutex>
#include <set>

#include "core/hash.h"
#include "core/system/log.h"
#include "core/system/parallel.h"
#include "core/system/text.h"
#include "formats/records/example_message.h"
#include "formats/records/row_codec.h"
#include "operators/families.h"
#include "operators/readers/listing/path_search.h"
#include "operators/readers/row_filter.h"
#include "operators/readers/shards/shard_reader.h"

namespace headrace {
namespace {

constexpr std::int64_t kSearchedRecords = 256;

bool is_list(const std::string& type) {
  return type == "texts" || type == "ints" || type == "floats";
}

const std::map<std::string, TensorSpec>& feature_types() {
  static const std::map<std::string, TensorSpec> types = {
      {"bytes", {DType::uint8, {kVaries}}},          {"text", text_spec()},
      {"texts", {DType::uint8, {kVaries, kVaries}}}, {"int", {DType::int64, {1}}},
      {"ints", {DType::int64, {kVaries}}},           {"float", {DType::float32, {1}}},
      {"floats", {DType::float32, {kVaries}}}};
  return types;
}

std::vector<std::string> names_in(const Features& features) {
  std::vector<std::string> names;
  names.reserve(features.size());
  for (const auto& [name, feature] : features) names.emplace_back(name);
  return names;
}

void set_texts(const std::vector<std::string_view>& texts, int output, SampleContext& sample) {
  std::int64_t longest = 0;
  for (const std::string_view text : texts) longest = std::max(longest, std::ssize(text));
  const auto rows =
      sample.allocate_output(output, {std::ssize(texts), longest}).mutable_values<std::uint8_t>();
  std::ranges::fill(rows, 0);
  for (std::int64_t row = 0; const std::string_view text : texts)
    std::ranges::copy(text, rows.begin() + longest * row++);
}

Cell cell_of(const Feature& feature) {
  Cell cell;
  const std::size_t count = feature.bytes.size() + feature.floats.size() + feature.integers.size();
  if (count != 1 || feature.bytes.empty()) cell.length = count;
  if (count != 1) return cell;
  if (!feature.bytes.empty()) cell.text = feature.bytes[0];
  if (!feature.integers.empty()) cell.number = feature.integers[0];
  if (!feature.floats.empty()) cell.number = Cell::of_number(feature.floats[0]).number;
  return cell;
}

// A row is a record's number in its shard, its offset and its size. The findings have a `1` for
// each name of the filter that some record has.
class TfrecordIndexer final : public Indexer {
 public:
  explicit TfrecordIndexer(const BoundNode& node) : node_(node), filter_(node) {}

  const ShardKind* kind() const override { return &tfrecord_kind(); }
  std::string settings() const override { return settings_of(node_, {"where", "bucket_by"}); }
  std::vector<std::string> find(FolderListings& listings, const std::string& pattern,
                                LeftOut& left_out) override {
    return search_path(listings, pattern, {kind()->file_filters, sidecar_extensions()}, left_out);
  }

  void index(ShardScan& scan) const override {
    scan.summary.findings.assign(filter_.names().size(), '0');
    std::string is_kept;
    const auto judge = [&](const ShardIndex::Member& member, const ByteSource& source) {
      is_kept += admits(member, source, scan) ? '1' : '0';
    };
    const std::vector<ShardIndex::Member> members =
        scan.members(filter_.is_set() ? judge : ShardScan::VisitMember());
    for (std::int64_t number = 0; number < std::ssize(members); ++number) {
      if (filter_.is_set() && is_kept[number] == '0') continue;
      scan.rows.push_back(
          RowWriter().add(number).add(members[number].offset).add(members[number].size).bytes);
    }
    std::string& fingerprint = scan.summary.fingerprint = fingerprint_of(members);
    if (filter_.is_set()) fingerprint = Hasher().add_text(fingerprint).add_text(is_kept).hex();
  }

 private:
  bool admits(const ShardIndex::Member& member, const ByteSource& source, ShardScan& scan) const {
    std::string bytes(member.size, '\0');
    source.read(member.offset, std::as_writable_bytes(std::span(bytes)));
    const std::string place = fmt::format("the record at byte {}", member.offset);
    Features features;
    try {
      features = parse_example(checked_tfrecord(bytes));
    } catch (const SampleError&) {
      scan.left_out.add("damaged record(s)", fmt::format("{}, {}", source.name, place));
      return false;
    }
    std::vector<Cell> cells(filter_.names().size());
    for (std::size_t name = 0; name < cells.size(); ++name) {
      const auto found = features.find(filter_.names()[name]);
      if (found == features.end()) continue;
      cells[name] = cell_of(found->second);
      scan.summary.findings[name] = '1';
    }
    try {
      return filter_.admits(cells, scan.summary.lengths);
    } catch (const Error& error) {
      throw SampleError(fmt::format("{}: {}", place, error.what()));
    }
  }

  const BoundNode& node_;
  RowFilter filter_;
};

class TfrecordReader final : public ShardReader {
 public:
  TfrecordReader(const BoundNode& node, const Resources& resources)
      : ShardReader(node, resources, make_tfrecord_indexer),
        names_(node.list<std::string>("features")),
        types_(node.list<std::string>("types")),
        max_bytes_(node.integer("max_file_bytes")) {
    check_names_exist([](std::string_view seen, std::size_t name) { return seen.at(name) == '1'; });
    announce(contents_of_rows());
    check_list_names();
  }

 private:
  // A list that a record lacks is empty, so a misspelt name would give empty lists throughout.
  void check_list_names() const {
    std::set<std::string> known;
    std::mutex mutex;
    const auto unseen = [&] {
      const std::scoped_lock lock(mutex);
      std::vector<std::string> names;
      for (std::size_t output = 0; output < names_.size(); ++output) {
        if (is_list(types_[output]) && !known.contains(names_[output]))
          names.push_back(names_[output]);
      }
      return names;
    };
    const std::vector<std::int64_t> records =
        some_records(shards().row_ends().back(), kSearchedRecords);
    const auto search = [&](std::size_t place) {
      cancellation().check();
      if (unseen().empty()) return;
      const std::vector<std::string> names = feature_names_of(records[place]);
      const std::scoped_lock lock(mutex);
      known.insert(names.begin(), names.end());
    };
    search(0);  // It usually has them all.
    if (!unseen().empty()) visit_in_parallel(records.size(), search);
    for (const std::string& name : unseen()) {
      log_warning(fmt::format(
          "{}: none of {} record(s) that were tried has the feature '{}', so it may be empty "
          "throughout{}",
          shards().name(0), records.size(), name, suggestion(name, {known.begin(), known.end()})));
    }
  }

  // Empty for a bad record, which is reported when its sample comes.
  std::vector<std::string> feature_names_of(std::int64_t record) const {
    try {
      const ShardSet::Place place = shards().find(record);
      const std::string row = shards().row_now(place);
      RowReader numbers(row);
      numbers.number();
      const RecordReads::Part part = checked_part(numbers);
      std::string bytes(part.size, '\0');
      shards().open(place.shard)->read_at(part.offset, std::as_writable_bytes(std::span(bytes)));
      return names_in(parse_example(checked_tfrecord(bytes)));
    } catch (const SampleError&) {
      return {};
    }
  }

  RecordReads::Part checked_part(RowReader& row) const {
    const RecordReads::Part part{row.number(), row.number()};
    if (part.size > max_bytes_)
      throw SampleError(fmt::format("it has {} bytes; the limit is {}", part.size, max_bytes_));
    return part;
  }

  void request(std::int64_t record, RecordReads& reads) const override {
    const ShardSet::Place place = shards().find(record);
    shards().with_row(place, reads, [this, shard = place.shard, &reads](std::string_view bytes) {
      RowReader row(bytes);
      const std::int64_t number = row.number();
      reads.sample().set_origin(fmt::format("{}, record {} at byte {}", shards().name(shard),
                                            number, RowReader(row).number()));
      reads.add_parts(shards().open(shard), {checked_part(row)});
    });
  }

  void deliver(std::int64_t /*record*/, const RecordReads& reads,
               SampleContext& sample) const override {
    const Features features = parse_example(checked_tfrecord(reads[0].chars()));
    for (int output = 0; output < std::ssize(names_); ++output) {
      if (const auto found = features.find(names_[output]); found != features.end()) {
        give(found->second, output, sample);
      } else if (is_list(types_[output])) {
        give({}, output, sample);
      } else {
        throw SampleError(fmt::format("it has no feature '{}'{}", names_[output],
                                      suggestion(names_[output], names_in(features))));
      }
    }
  }

  void give(const Feature& feature, int output, SampleContext& sample) const {
    const std::string& type = types_[output];
    const DType dtype = feature_types().at(type).dtype;
    using Kind = Feature::Kind;
    const Kind wanted =
        dtype == DType::uint8 ? Kind::texts : (dtype == DType::int64 ? Kind::ints : Kind::floats);
    const std::size_t count =
        feature.bytes.size() + feature.floats.size() + feature.integers.size();
    if (feature.is_ambiguous) {
      throw SampleError(
          fmt::format("'{}' is both a feature of its context and a feature list", names_[output]));
    }
    if ((feature.kind != wanted && feature.kind != Kind::none) || (!is_list(type) && count != 1)) {
      constexpr std::array kNouns = {"values", "texts", "floats", "ints",
                                     "values of several kinds"};
      throw SampleError(fmt::format("feature '{}' holds {} {}, which type '{}' does not fit",
                                    names_[output], count,
                                    kNouns.at(static_cast<std::size_t>(feature.kind)), type));
    }
    const Shape shape{static_cast<std::int64_t>(count)};
    if (dtype == DType::int64) sample.set_output<std::int64_t>(output, shape, feature.integers);
    if (dtype == DType::float32) sample.set_output<float>(output, shape, feature.floats);
    if (type == "bytes" || type == "text") sample.set_output(output, feature.bytes.front());
    if (type == "texts") set_texts(feature.bytes, output, sample);
  }

  std::string record_name(std::int64_t record) const override {
    const auto [shard, row] = shards().find(record);
    return fmt::format("{}, record {}", shards().name(shard), row);
  }

  std::vector<std::string> names_;
  std::vector<std::string> types_;
  std::int64_t max_bytes_;
};

std::vector<TensorSpec> infer_tfrecord(const BoundNode& node) {
  check_path_arguments(node);
  RowFilter::check(node);
  std::vector<TensorSpec> specs;
  for (const std::string& type : node.list<std::string>("types"))
    specs.push_back(feature_types().at(type));
  if (specs.empty() || specs.size() != node.list<std::string>("features").size())
    throw GraphError("needs some 'features', and one of 'types' for each");
  return specs;
}

}  // namespace

std::unique_ptr<Indexer> make_tfrecord_indexer(const BoundNode& node, const Storage& /*storage*/) {
  return std::make_unique<TfrecordIndexer>(node);
}

void add_tfrecord_reader(Registry& registry) {
  std::vector<ArgumentSpec> arguments = shard_arguments("TFRecord file");
  arguments.push_back(
      arg::texts("features", "The name of the feature for each output.").required());
  arguments.push_back(
      arg::texts("types",
                 "For each feature. `bytes`, `text`, `int` and `float` take exactly one value, "
                 "and the others any number, or none if a record lacks the feature. "
                 "`texts` gives rows padded with zeros.")
          .required()
          .one_of({"bytes", "text", "texts", "int", "ints", "float", "floats"}));
  std::ranges::copy(RowFilter::arguments("a record's features"), std::back_inserter(arguments));
  arguments.push_back(
      shuffle_window_argument("Shuffles the shards, and then the records of this many at a time."));
  arguments.push_back(shipped_index_argument());
  registry.add<TfrecordReader>(reader_schema({
      .name = "readers.tfrecord",
      .doc = "Reads features of `Example` or `SequenceExample` records as uint8, int64 or float32, "
             "and checks both checksums. The steps of a feature list are joined.",
      .outputs_argument = "features",
      .arguments = arguments,
      .renamed_arguments = {{"path", "paths"}, {"index_path", "index_paths"}},
      .infer = infer_tfrecord,
  }));
}

}  // namespace headrace

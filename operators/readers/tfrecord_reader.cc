#include <fmt/format.h>

#include <array>
#include <mutex>
#include <set>

#include "core/system/log.h"
#include "core/system/parallel.h"
#include "core/system/text.h"
#include "formats/records/example_message.h"
#include "operators/families.h"
#include "operators/readers/reader.h"
#include "operators/readers/shards/shard_set.h"

namespace headrace {
namespace {

constexpr std::int64_t kSearchedRecords = 256;

bool is_list(const std::string& type) {
  return type == "texts" || type == "ints" || type == "floats";
}

const std::map<std::string, TensorSpec>& feature_types() {
  static const std::map<std::string, TensorSpec> types = {
      {"bytes", {DType::uint8, {kVaries}}}, {"texts", {DType::uint8, {kVaries, kVaries}}},
      {"int", {DType::int64, {1}}},         {"ints", {DType::int64, {kVaries}}},
      {"float", {DType::float32, {1}}},     {"floats", {DType::float32, {kVaries}}}};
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

class TfrecordReader final : public Reader {
 public:
  TfrecordReader(const BoundNode& node, const Resources& resources)
      : Reader(node, resources),
        names_(node.list<std::string>("features")),
        types_(node.list<std::string>("types")),
        max_bytes_(node.integer("max_file_bytes")),
        shards_(node, storage(), cancellation(), tfrecord_kind()),
        records_(shards_.size()) {
    shards_.index([&](std::size_t shard, const std::vector<ShardIndex::Member>& members) {
      for (const ShardIndex::Member& member : members)
        records_[shard].emplace_back(member.offset, member.size);
      return std::ssize(members);
    });
    announce({.count = shards_.record_count(),
              .fingerprint = shards_.fingerprint(),
              .has_urls = shards_.has_urls(),
              .weights = shards_.weights(),
              .ignored_entries = shards_.ignored_entries()});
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
        some_records(shards_.record_count(), kSearchedRecords);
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
          shards_.name(0), records.size(), name, suggestion(name, {known.begin(), known.end()})));
    }
  }

  // Empty for a bad record, which is reported when its sample comes.
  std::vector<std::string> feature_names_of(std::int64_t record) const {
    try {
      std::string bytes(checked_size_of(record), '\0');
      const auto [shard, index] = shards_.find(record);
      shards_.open(shard)->read_at(records_[shard][index].first,
                                   std::as_writable_bytes(std::span(bytes)));
      return names_in(parse_example(checked_tfrecord(bytes)));
    } catch (const SampleError&) {
      return {};
    }
  }

  std::int64_t checked_size_of(std::int64_t record) const {
    const auto [shard, index] = shards_.find(record);
    const std::int64_t size = records_[shard][index].second;
    if (size > max_bytes_)
      throw SampleError(fmt::format("it has {} bytes; the limit is {}", size, max_bytes_));
    return size;
  }

  void request(std::int64_t record, RecordReads& reads) const override {
    const auto [shard, index] = shards_.find(record);
    const std::int64_t size = checked_size_of(record);
    reads.add_parts(shards_.open(shard), {{records_[shard][index].first, size}});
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
    if (type == "bytes") sample.set_output(output, feature.bytes.front());
    if (type == "texts") set_texts(feature.bytes, output, sample);
  }

  std::string record_name(std::int64_t record) const override {
    const auto [shard, index] = shards_.find(record);
    return fmt::format("{}, record {} at byte {}", shards_.name(shard), index,
                       records_[shard][index].first);
  }

  std::vector<std::string> names_;
  std::vector<std::string> types_;
  std::int64_t max_bytes_;
  ShardSet shards_;
  std::vector<std::vector<std::pair<std::int64_t, std::int64_t>>> records_;  // Offset and size.
};

std::vector<TensorSpec> infer_tfrecord(const BoundNode& node) {
  check_path_arguments(node);
  std::vector<TensorSpec> specs;
  for (const std::string& type : node.list<std::string>("types"))
    specs.push_back(feature_types().at(type));
  if (specs.empty() || specs.size() != node.list<std::string>("features").size())
    throw GraphError("needs some 'features', and one of 'types' for each");
  return specs;
}

}  // namespace

void add_tfrecord_reader(Registry& registry) {
  std::vector<ArgumentSpec> arguments = path_arguments("TFRecord file");
  arguments.push_back(
      arg::texts("features", "The name of the feature for each output.").required());
  arguments.push_back(
      arg::texts("types",
                 "For each feature. `bytes`, `int` and `float` take exactly one value, "
                 "and the others any number, or none if a record lacks the feature. "
                 "`texts` gives rows padded with zeros.")
          .required()
          .one_of({"bytes", "texts", "int", "ints", "float", "floats"}));
  registry.add<TfrecordReader>(reader_schema({
      .name = "readers.tfrecord",
      .doc = "Reads features of `Example` or `SequenceExample` records as uint8, int64 or float32, "
             "and checks both checksums. The steps of a feature list are joined.",
      .outputs_argument = "features",
      .arguments = arguments,
      .renamed_arguments = {{"path", "paths"}},
      .removed_arguments = {{"index_path", "indexes are built and cached unaided"}},
      .infer = infer_tfrecord,
  }));
}

}  // namespace headrace

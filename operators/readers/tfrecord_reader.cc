#include <fmt/format.h>

#include "core/text.h"
#include "operators/families.h"
#include "operators/readers/example_message.h"
#include "operators/readers/reader.h"
#include "operators/readers/shard_set.h"

namespace headrace {
namespace {

const std::map<std::string, TensorSpec>& feature_types() {
  static const std::map<std::string, TensorSpec> types = {
      {"bytes", {DType::uint8, {kVaries}}}, {"texts", {DType::uint8, {kVaries, kVaries}}},
      {"int", {DType::int64, {1}}},         {"ints", {DType::int64, {kVaries}}},
      {"float", {DType::float32, {1}}},     {"floats", {DType::float32, {kVaries}}}};
  return types;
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
        shards_(node, storage(), tfrecord_kind()),
        records_(shards_.size()) {
    shards_.index([&](std::size_t shard, const std::vector<ShardIndex::Member>& members) {
      for (const ShardIndex::Member& member : members)
        records_[shard].emplace_back(member.offset, member.size);
      return std::ssize(members);
    });
    announce(
        {shards_.record_count(), shards_.fingerprint(), shards_.has_urls(), shards_.weights()});
  }

 private:
  void read(std::int64_t record, SampleContext& sample) const override {
    const auto [shard, index] = shards_.find(record);
    const auto [offset, size] = records_[shard][index];
    if (size > max_bytes_)
      throw SampleError(fmt::format("it has {} bytes; the limit is {}", size, max_bytes_));
    Tensor bytes = sample.pool().take(DType::uint8, {size});
    storage().read(shards_.object(shard), offset, bytes.mutable_bytes());
    const auto features = parse_example(checked_tfrecord(bytes.chars()));
    for (int output = 0; output < std::ssize(names_); ++output) {
      const auto found = features.find(names_[output]);
      if (found == features.end()) {
        std::vector<std::string> known;
        known.reserve(features.size());
        for (const auto& [name, feature] : features) known.emplace_back(name);
        throw SampleError(fmt::format("it has no feature '{}'{}", names_[output],
                                      suggestion(names_[output], known)));
      }
      deliver(found->second, output, sample);
    }
  }

  void deliver(const Feature& feature, int output, SampleContext& sample) const {
    const std::string& type = types_[output];
    const DType dtype = feature_types().at(type).dtype;
    const auto [texts, floats, integers] =
        std::tuple(feature.bytes.size(), feature.floats.size(), feature.integers.size());
    const std::size_t count =
        dtype == DType::uint8 ? texts : (dtype == DType::int64 ? integers : floats);
    const bool is_single = type == "bytes" || type == "int" || type == "float";
    if (count != texts + floats + integers || (is_single && count != 1)) {
      throw SampleError(fmt::format("feature '{}' holds {} {}, which type '{}' does not fit",
                                    names_[output], texts + floats + integers,
                                    texts > 0 ? "texts" : (floats > 0 ? "floats" : "ints"), type));
    }
    const Shape shape{static_cast<std::int64_t>(count)};
    if (dtype == DType::int64) sample.set_output<std::int64_t>(output, shape, feature.integers);
    if (dtype == DType::float32) sample.set_output<float>(output, shape, feature.floats);
    if (type == "bytes") sample.set_output(output, feature.bytes.front());
    if (type == "texts") set_texts(feature.bytes, output, sample);
  }

  std::string record_name(std::int64_t record) const override {
    const auto [shard, index] = shards_.find(record);
    return fmt::format("{}, record {} at byte {}", shards_.object(shard).location, index,
                       records_[shard][index].first);
  }

  std::vector<std::string> names_;
  std::vector<std::string> types_;
  std::int64_t max_bytes_;
  ShardSet shards_;
  std::vector<std::vector<std::pair<std::int64_t, std::int64_t>>> records_;  // Offset and size.
};

std::vector<TensorSpec> infer(const BoundNode& node) {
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
  arguments.push_back({.name = "features",
                       .type = ArgumentType::texts,
                       .doc = "The name of the feature for each output.",
                       .required = true});
  arguments.push_back({.name = "types",
                       .type = ArgumentType::texts,
                       .doc =
                           "For each feature. `bytes`, `int` and `float` take exactly one value, "
                           "and the others any number. `texts` gives rows padded with zeros.",
                       .required = true,
                       .choices = {"bytes", "texts", "int", "ints", "float", "floats"}});
  registry.add<TfrecordReader>(reader_schema({
      .name = "readers.tfrecord",
      .doc = "Reads features of `Example` or `SequenceExample` records as uint8, int64 or float32, "
             "and checks both checksums. The steps of a feature list are joined.",
      .outputs_argument = "features",
      .arguments = arguments,
      .renamed_arguments = {{"path", "paths"}},
      .removed_arguments = {{"index_path", "indexes are built and cached unaided"}},
      .infer = infer,
  }));
}

}  // namespace headrace

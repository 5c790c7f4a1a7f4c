#include <fmt/format.h>

#include <cstring>
#include <map>
#include <set>

#include "core/system/text.h"
#include "formats/records/file_table.h"
#include "operators/families.h"
#include "operators/readers/reader.h"
#include "operators/readers/shards/shard_set.h"
#include "operators/readers/shards/tar_samples.h"

namespace headrace {
namespace {

constexpr const char* kKeyField = "__key__";
constexpr std::size_t kMostFieldsListed = 32;

bool is_label(const std::string& ext) {
  const std::string name = lowercase(ext);
  return name == "cls" || name.ends_with(".cls");
}

using Range = TarSample::Range;

// What is kept of one shard.
struct Samples {
  FileTable keys{};
  std::vector<Range> ranges{};  // For each sample, one for each output.
  std::map<std::int64_t, std::string> fields_of_incomplete{};
  std::set<std::string> fields{};
  std::vector<bool> has_output{};
};

class WebdatasetReader final : public Reader {
 public:
  WebdatasetReader(const BoundNode& node, const Resources& resources)
      : Reader(node, resources),
        extensions_(node.list<std::string>("ext")),
        when_missing_(node.text("missing_component_behavior")),
        max_bytes_(node.integer("max_file_bytes")),
        shards_(node, storage(), cancellation(), tar_kind()),
        samples_(shards_.size()) {
    shards_.index([&](std::size_t shard, const std::vector<ShardIndex::Member>& members) {
      Samples& samples = samples_[shard];
      samples.has_output.resize(extensions_.size());
      const std::string location = shards_.name(shard);
      for (const TarSample& sample :
           group_members(members, location, shards_.left_out(), cancellation())) {
        cancellation().check();
        add(sample, location, samples);
      }
      return std::ssize(samples.keys.entries);
    });
    check_extensions();
    announce({.count = shards_.record_count(),
              .fingerprint = shards_.fingerprint(),
              .has_urls = shards_.has_urls(),
              .weights = shards_.weights(),
              .ignored_entries = shards_.ignored_entries()});
  }

 private:
  void add(const TarSample& sample, const std::string& location, Samples& samples) {
    const auto& [key, fields] = sample;
    std::vector<std::string> names;
    for (const auto& [name, range] : fields) {
      names.push_back(name);
      if (samples.fields.size() < kMostFieldsListed) samples.fields.insert(name);
    }
    std::vector<Range> ranges(extensions_.size());
    for (std::size_t output = 0; output < ranges.size(); ++output) {
      if (extensions_[output] == kKeyField) {
        ranges[output].size = 0;
        samples.has_output[output] = true;
      }
      for (const std::string& choice : split(lowercase(extensions_[output]), ';')) {
        const auto found = fields.find(choice.starts_with('.') ? choice.substr(1) : choice);
        if (found == fields.end() || ranges[output].size >= 0) continue;
        ranges[output] = found->second;
        samples.has_output[output] = true;
      }
    }
    if (std::ranges::min(ranges, {}, &Range::size).size < 0) {
      if (when_missing_ == "skip") {
        return shards_.left_out().add("sample(s) that lack a field",
                                      fmt::format("{}:{}", location, key));
      }
      if (when_missing_ == "error") {
        samples.fields_of_incomplete[std::ssize(samples.keys.entries)] =
            fmt::to_string(fmt::join(names, ", "));
      }
    }
    samples.keys.add(key, 0);
    samples.ranges.insert(samples.ranges.end(), ranges.begin(), ranges.end());
  }

  void check_extensions() const {
    for (std::size_t output = 0; output < extensions_.size(); ++output) {
      const auto has_it = [&](const Samples& samples) { return samples.has_output[output]; };
      if (std::ranges::any_of(samples_, has_it)) continue;
      throw GraphError(fmt::format("no sample has the field '{}'; {} has: {}", extensions_[output],
                                   shards_.name(0), fmt::join(samples_.front().fields, ", ")));
    }
  }

  // One for each output.
  std::span<const Range> ranges_of(ShardSet::Place place) const {
    return std::span(samples_[place.shard].ranges)
        .subspan(place.record * extensions_.size(), extensions_.size());
  }

  void request(std::int64_t record, RecordReads& reads) const override {
    const ShardSet::Place place = shards_.find(record);
    std::vector<RecordReads::Part> parts;
    for (int output = 0; const auto [offset, size] : ranges_of(place)) {
      const std::string& field = extensions_[output];
      if (size < 0 && when_missing_ == "error") {
        throw SampleError(fmt::format("it has no field '{}', only: {}", field,
                                      samples_[place.shard].fields_of_incomplete.at(place.record)));
      }
      if (size > max_bytes_)
        throw SampleError(
            fmt::format("field '{}' has {} bytes; the limit is {}", field, size, max_bytes_));
      parts.push_back({offset, std::max<std::int64_t>(size, 0),
                       is_label(field) || field == kKeyField ? RecordReads::kScratch : output});
      ++output;
    }
    reads.add_parts(shards_.open(place.shard), parts);
  }

  void deliver(std::int64_t record, const RecordReads& reads,
               SampleContext& sample) const override {
    const std::span<const Range> ranges = ranges_of(shards_.find(record));
    for (int output = 0; output < std::ssize(ranges); ++output) {
      if (extensions_[output] == kKeyField) sample.set_output(output, key_of(shards_.find(record)));
      if (!is_label(extensions_[output])) continue;
      const std::string_view text = reads[output].chars();
      const auto label = ranges[output].size < 0 ? -1 : parse_number<std::int32_t>(trim(text));
      if (!label) {
        throw SampleError(fmt::format("field '{}' is not a 32-bit integer: {:?}",
                                      extensions_[output], text.substr(0, 40)));
      }
      sample.allocate_output(output, {1}).mutable_values<std::int32_t>()[0] = *label;
    }
  }

  std::string_view key_of(ShardSet::Place place) const {
    const FileTable& keys = samples_[place.shard].keys;
    return keys.path(keys.entries[place.record]);
  }

  std::string record_name(std::int64_t record) const override {
    const ShardSet::Place place = shards_.find(record);
    return fmt::format("{}:{}", shards_.name(place.shard), key_of(place));
  }

  std::vector<std::string> extensions_;
  std::string when_missing_;
  std::int64_t max_bytes_;
  ShardSet shards_;
  std::vector<Samples> samples_;
};

std::vector<TensorSpec> infer_webdataset(const BoundNode& node) {
  check_path_arguments(node);
  std::vector<TensorSpec> specs;
  for (const std::string& ext : node.list<std::string>("ext")) {
    specs.push_back(is_label(ext) ? class_label_spec() : TensorSpec{DType::uint8, {kVaries}});
    if (ext == kKeyField) specs.back().meaning = Meaning::text;
  }
  if (specs.empty()) throw GraphError("argument 'ext' is empty");
  return specs;
}

}  // namespace

void add_webdataset_reader(Registry& registry) {
  std::vector<ArgumentSpec> arguments = path_arguments("tar file");
  arguments.push_back(
      arg::texts("ext",
                 "The extension of each output, in any letter case. `jpg;png` takes "
                 "the first that a sample has.")
          .required());
  arguments.push_back(arg::text("missing_component_behavior",
                                "A sample that lacks a field is bad, is left out, or gets no bytes "
                                "(-1 for `cls`).",
                                "error")
                          .one_of({"error", "skip", "empty"}));
  registry.add<WebdatasetReader>(reader_schema({
      .name = "readers.webdataset",
      .doc = "Reads samples from tar shards. Members belong together if their paths agree up to "
             "the first dot of the file's name. `cls` gives an int32 of shape [1], `__key__` the "
             "sample's key as text, and any other "
             "field its bytes.",
      .outputs_argument = "ext",
      .arguments = arguments,
      .removed_arguments = {{"index_paths", "indexes are built and cached unaided"}},
      .infer = infer_webdataset,
  }));
}

}  // namespace headrace

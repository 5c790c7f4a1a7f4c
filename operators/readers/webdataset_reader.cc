#include <fmt/format.h>

#include "core/system/text.h"
#include "formats/records/dali_index.h"
#include "formats/records/row_codec.h"
#include "operators/families.h"
#include "operators/readers/row_filter.h"
#include "operators/readers/shards/shard_reader.h"
#include "operators/readers/shards/tar_indexer.h"

namespace headrace {
namespace {

constexpr std::int64_t kMemberHeaderBytes = 512;

class WebdatasetReader final : public ShardReader {
 public:
  WebdatasetReader(const BoundNode& node, const Resources& resources)
      : ShardReader(node, resources, make_webdataset_indexer),
        extensions_(node.list<std::string>("ext")),
        needs_all_fields_(node.text("missing_component_behavior") == "error"),
        max_bytes_(node.integer("max_file_bytes")) {
    check_extensions();
    check_names_exist([this](std::string_view findings, std::size_t name) {
      return has_seen(findings, extensions_.size() + name);
    });
    announce(contents_of_rows());
  }

 private:
  static bool has_seen(std::string_view findings, std::size_t index) {
    const std::string seen = TarFindings::parse(findings).seen;
    return index < seen.size() && seen[index] == '1';
  }

  void check_extensions() const {
    for (std::size_t output = 0; output < extensions_.size(); ++output) {
      std::size_t shard = 0;
      while (shard < shards().size() && !has_seen(shards().summary(shard).findings, output))
        ++shard;
      if (shard < shards().size()) continue;
      throw GraphError(fmt::format("no sample has the field '{}'; {} has: {}", extensions_[output],
                                   shards().name(0),
                                   TarFindings::parse(shards().summary(0).findings).fields));
    }
  }

  void request(std::int64_t record, RecordReads& reads) const override {
    const ShardSet::Place place = shards().find(record);
    shards().with_row(place, reads, [this, shard = place.shard, &reads](std::string_view row) {
      read_sample(shard, RowReader(row), reads);
    });
  }

  void read_sample(std::size_t shard, RowReader row, RecordReads& reads) const {
    SampleContext& sample = reads.sample();
    const std::string key(row.text());
    sample.set_origin(fmt::format("{}:{}", shards().name(shard), key));
    std::vector<RecordReads::Part> stored(extensions_.size());
    for (RecordReads::Part& part : stored) part = {row.number(), row.number()};
    std::vector<RecordReads::Part> parts;
    for (int output = 0; output < std::ssize(stored); ++output) {
      const std::string& field = extensions_[output];
      const std::int64_t size = stored[output].size;
      if (size < 0 && needs_all_fields_)
        throw SampleError(fmt::format("it has no field '{}', only: {}", field, row.text()));
      if (size > max_bytes_)
        throw SampleError(
            fmt::format("field '{}' has {} bytes; the limit is {}", field, size, max_bytes_));
      const bool is_made = is_label(output) || field == kKeyField;
      parts.push_back({stored[output].offset, std::max<std::int64_t>(size, 0),
                       is_made ? RecordReads::kScratch : output});
    }
    // The members' headers come in the same request, and show whether DALI's index is right.
    const bool checks_headers = TarFindings::parse(shards().summary(shard).findings).is_unchecked;
    for (const RecordReads::Part& part : stored) {
      if (checks_headers && part.offset > 0)
        parts.push_back({part.offset - kMemberHeaderBytes, kMemberHeaderBytes});
    }
    reads.add_parts(shards().open(shard), parts);
    reads.then(
        [this, key, stored = std::move(stored), &reads] { finish_sample(key, stored, reads); });
  }

  void finish_sample(const std::string& key, const std::vector<RecordReads::Part>& stored,
                     const RecordReads& reads) const {
    SampleContext& sample = reads.sample();
    for (std::size_t header = stored.size(); const RecordReads::Part& part : stored) {
      if (header >= reads.size() || part.offset <= 0) continue;
      if (!is_tar_header_of(reads[header++].chars(), key, part.size))
        throw Error("the shard's .idx file is out of date; remove it, and the index made from it");
    }
    for (int output = 0; output < std::ssize(stored); ++output) {
      if (extensions_[output] == kKeyField) sample.set_output(output, key);
      if (!is_label(output)) continue;
      const std::string_view text = reads[output].chars();
      const auto label = stored[output].size < 0 ? -1 : parse_number<std::int32_t>(trim(text));
      if (!label) {
        throw SampleError(fmt::format("field '{}' is not a 32-bit integer: {:?}",
                                      extensions_[output], text.substr(0, 40)));
      }
      sample.allocate_output(output, {1}).mutable_values<std::int32_t>()[0] = *label;
    }
  }

  bool is_label(int output) const { return node().outputs[output].meaning == Meaning::class_label; }

  std::string record_name(std::int64_t record) const override {
    const auto [shard, row] = shards().find(record);
    return fmt::format("{}, record {}", shards().name(shard), row);
  }

  std::vector<std::string> extensions_;
  bool needs_all_fields_;
  std::int64_t max_bytes_;
};

std::vector<TensorSpec> infer_webdataset(const BoundNode& node) {
  check_path_arguments(node);
  RowFilter::check(node);
  std::vector<TensorSpec> specs;
  for (const std::string& ext : node.list<std::string>("ext")) {
    specs.push_back(is_text_field(ext) ? text_spec() : TensorSpec{DType::uint8, {kVaries}});
    if (is_label_field(ext) && node.flag("parse_labels")) specs.back() = class_label_spec();
  }
  if (specs.empty()) throw GraphError("argument 'ext' is empty");
  return specs;
}

}  // namespace

void add_webdataset_reader(Registry& registry) {
  std::vector<ArgumentSpec> arguments = shard_arguments("tar file");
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
  std::ranges::copy(RowFilter::arguments("a sample's fields and the keys of its JSON member"),
                    std::back_inserter(arguments));
  arguments.insert(
      arguments.end(),
      {arg::flag("parse_labels", "Without it, `cls` gives its bytes too.", true),
       shuffle_window_argument("Shuffles the shards, and then the samples of this many at a time."),
       shipped_index_argument(),
       arg::flag("use_counts",
                 "Starts from the counts that wids or img2dataset wrote, and indexes a shard on a "
                 "server only when it is first read.",
                 true)
           .location()});
  registry.add<WebdatasetReader>(reader_schema({
      .name = "readers.webdataset",
      .doc = "Reads samples from tar shards. Members belong together if their paths agree up to "
             "the first dot of the file's name. `cls` gives an int32 of shape [1]. `__key__`, "
             "`txt`, `text`, `caption`, `transcript` and `json` give text, and any other field its "
             "bytes.",
      .outputs_argument = "ext",
      .arguments = arguments,
      .infer = infer_webdataset,
  }));
}

}  // namespace headrace

#include <fmt/format.h>

#include "core/hash.h"
#include "core/system/json.h"
#include "core/system/secrets.h"
#include "core/system/text.h"
#include "operators/families.h"
#include "operators/readers/reader.h"
#include "storage/location.h"

namespace headrace {
namespace {

constexpr double kMostSeconds = 1e8;  // As for `decoders.audio`.

class NemoReader final : public Reader {
 public:
  NemoReader(const BoundNode& node, const Resources& resources) : Reader(node, resources) {
    Contents contents;
    Hasher hasher;
    for (const std::string& path : node.list<std::string>("manifest_filepaths")) {
      const std::string manifest = storage().locate(path);
      for_each_line(read_listing(storage(), manifest, limits::kFileListBytes),
                    without_secrets(manifest), [&](std::string_view line, std::int64_t /*number*/) {
                      cancellation().check();
                      Utterance utterance = parse(line);
                      const bool has_duration = utterance.duration < kMostSeconds;
                      const double longest = node.real("max_duration");
                      if (has_duration && (utterance.duration < node.real("min_duration") ||
                                           (longest > 0 && utterance.duration > longest)))
                        return;
                      hasher.add_text(name_in_folder(utterance.file))
                          .add_text(utterance.text)
                          .add_text(fmt::to_string(utterance.offset));
                      utterance.file = join_location(parent_location(manifest), utterance.file);
                      contents.has_urls = contents.has_urls || is_url(utterance.file);
                      utterances_.push_back(std::move(utterance));
                    });
    }
    contents.count = std::ssize(utterances_);
    contents.fingerprint = hasher.hex();
    announce(std::move(contents));
  }

 private:
  struct Utterance {
    std::string file;
    std::string text;
    double offset;
    double duration;
  };

  static Utterance parse(std::string_view line) {
    const Json entry = Json::parse(line).value_or(Json());
    const std::string file = entry["audio_filepath"].text().value_or("");
    if (file.empty()) throw Error("a line must be a JSON object with an 'audio_filepath'");
    if (!entry["text"].is_null() && !entry["text"].text())
      throw Error("its 'text' is not a string");
    const auto seconds = [&](const char* key, double fallback) {
      const auto number =
          static_cast<double>(entry[key].is_null() ? fallback : entry[key].number().value_or(-1));
      if (number < 0 || number > kMostSeconds)
        throw Error(
            fmt::format("its '{}' must be a number of seconds from 0 to {}", key, kMostSeconds));
      return number;
    };
    const double duration = seconds("duration", 0);
    return {file, entry["text"].text().value_or(""), seconds("offset", 0),
            duration > 0 ? duration : kMostSeconds};
  }

  void request(std::int64_t record, RecordReads& reads) const override {
    reads.add_file(utterances_[record].file, 0);
  }

  void deliver(std::int64_t record, const RecordReads& /*reads*/,
               SampleContext& sample) const override {
    const Utterance& utterance = utterances_[record];
    sample.set_output(1, utterance.text);
    sample.set_output<double>(2, {}, {&utterance.offset, 1});
    sample.set_output<double>(3, {}, {&utterance.duration, 1});
    sample.set_output<std::int64_t>(4, {}, {&record, 1});
  }

  std::string record_name(std::int64_t record) const override { return utterances_[record].file; }
  std::vector<std::string> files_of(std::int64_t record) const override {
    return {utterances_[record].file};
  }

  std::vector<Utterance> utterances_;
};

}  // namespace

void add_nemo_reader(Registry& registry) {
  registry.add<NemoReader>(reader_schema({
      .name = "readers.nemo_asr",
      .doc = "Reads NeMo's manifests, which have a JSON object on each line, and the sounds that "
             "they name. Give `data`, `offset` and `duration` to `decoders.audio`. `index` counts "
             "the entries that are kept.",
      .outputs = {"data", "text", "offset", "duration", "index"},
      .arguments = {arg::texts("manifest_filepaths", "A relative path in one starts at its folder.")
                        .required()
                        .location(),
                    arg::real("min_duration",
                              "Leaves out entries that say they are shorter, in seconds.", 0)
                        .at_least(0),
                    arg::real("max_duration", "And those that are longer, unless this is 0.", 0)
                        .at_least(0)},
      .infer =
          [](const BoundNode&) {
            return std::vector<TensorSpec>{{DType::uint8, {kVaries}},
                                           text_spec(),
                                           {DType::float64},
                                           {DType::float64},
                                           {DType::int64}};
          },
  }));
}

}  // namespace headrace

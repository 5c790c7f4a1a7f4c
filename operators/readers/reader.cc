#include "operators/readers/reader.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/file.h"
#include "core/hash.h"
#include "core/system/parallel.h"
#include "core/system/permutation.h"
#include "core/system/secrets.h"
#include "operators/families.h"
#include "operators/job_services.h"

namespace headrace {
namespace {

constexpr std::int64_t kProvedRecords = 512;
constexpr std::int64_t kWatchedRecords = 16;

// Negative for a file that cannot be read. The reason is reported when its sample comes.
std::int64_t size_of_file(const Storage& storage, const std::string& location) {
  try {
    return storage.size_of(location);
  } catch (const FileError&) {
    return -2;
  }
}

}  // namespace

Reader::Reader(const BoundNode& node, const Resources& resources)
    : node_(node),
      storage_(storage_of(resources)),
      cancellation_(resources.cancelled),
      proves_contents_(resources.proves_contents) {}

void Reader::announce(Contents contents) {
  if (contents.count == 0) {
    throw GraphError(node_.has("where") ? "the dataset has no samples for which `where` is true"
                                        : "the dataset has no samples");
  }
  has_urls_ = contents.has_urls;
  max_file_bytes_ = node_.integer("max_file_bytes");
  watch_mounts(contents.count);
  if (proves_contents_) dataset_.content_proof = prove(contents);
  DatasetOrder::Request wanted{.record_count = contents.count,
                               .shuffle = node_.flag("random_shuffle"),
                               .weights = std::move(contents.weights),
                               .blocks = std::move(contents.blocks),
                               .run_length = contents.run_length,
                               .repeats = node_.integer("repeats"),
                               .lengths = std::move(contents.lengths)};
  if (!wanted.lengths.empty()) wanted.bucket_size = node_.integer("bucket_size");
  if (node_.has("samples_per_epoch")) wanted.samples_per_epoch = node_.integer("samples_per_epoch");
  order_ = DatasetOrder(std::move(wanted));
  dataset_.size = order_.samples_per_epoch();
  dataset_.order = order_.epoch_order();
  dataset_.fingerprints = {std::move(contents.fingerprint)};
  dataset_.class_names = std::move(contents.class_names);
  dataset_.ignored_entries = contents.ignored_entries;
}

void Reader::watch_mounts(std::int64_t count) {
  // An image and its mask lie in different trees.
  std::vector<std::vector<std::string>> trees;
  for (const std::int64_t record : some_records(count, kWatchedRecords)) {
    const std::vector<std::string> files = files_of(record);
    trees.resize(std::max(trees.size(), files.size()));
    for (std::size_t tree = 0; tree < files.size(); ++tree) trees[tree].push_back(files[tree]);
  }
  for (const std::vector<std::string>& files : trees) mounts_.add(files);
}

std::string Reader::prove(const Contents& contents) const {
  std::vector<std::string> files;
  for (const std::int64_t record : some_records(contents.count, kProvedRecords))
    std::ranges::move(files_of(record), std::back_inserter(files));
  std::vector<std::int64_t> sizes(files.size());
  visit_in_parallel(files.size(), [&](std::size_t file) {
    sizes[file] = size_of_file(storage_, files[file]);
    cancellation_.check();
  });
  Hasher hasher;
  hasher.add_number(contents.count).add_text(contents.fingerprint).add_text(contents.proof_details);
  for (const std::string& name : contents.class_names) hasher.add_text(name);
  return hasher.add_bytes(std::as_bytes(std::span(contents.weights.of_record)))
      .add_bytes(std::as_bytes(std::span(contents.weights.runs)))
      .add_bytes(std::as_bytes(std::span(contents.lengths)))
      .add_bytes(std::as_bytes(std::span(sizes)))
      .hex();
}

std::int64_t Reader::choose_record(SampleContext& sample) const {
  const std::int64_t record =
      order_.record_of(sample.node().random_key.seed, sample.epoch(), sample.sample_id());
  sample.set_origin(record_name(record));
  return record;
}

template <typename Action>
void Reader::blaming_the_sample(const SampleContext& sample, const Action& action) const {
  const auto words_of = [&](const FileError& error) {
    const std::string name = without_secrets(sample.origin());
    return std::string_view(error.what()).starts_with(name + ": ") ? error.reason() : error.what();
  };
  try {
    action();
  } catch (const UnreadableFile& error) {
    mounts_.check();
    throw UnreadableSample(words_of(error));
  } catch (const FileError& error) {
    throw SampleError(words_of(error));
  }
}

void Reader::read_now(SampleContext& sample) const {
  const std::int64_t record = choose_record(sample);
  blaming_the_sample(sample, [&] {
    RecordReads reads(sample, storage_, max_file_bytes_);
    request(record, reads);
    reads.read_now();
    deliver(record, reads, sample);
  });
}

SampleTask Reader::start_reading(SampleContext& sample, SampleReady ready) const {
  const std::int64_t record = choose_record(sample);
  const auto reads = std::make_shared<RecordReads>(sample, storage_, max_file_bytes_);
  blaming_the_sample(sample, [&] {
    request(record, *reads);
    reads->go_on();
  });
  return wait_for(record, reads, std::move(ready));
}

SampleTask Reader::wait_for(std::int64_t record, const std::shared_ptr<RecordReads>& reads,
                            SampleReady ready) const {
  return [this, record, reads, finish = reads->start(std::move(ready))](SampleContext& resumed) {
    blaming_the_sample(resumed, [&] {
      finish();
      if (!reads->go_on()) return deliver(record, *reads, resumed);
      resumed.wait_again([this, record, reads](SampleContext& /*sample*/, SampleReady again) {
        return wait_for(record, reads, std::move(again));
      });
    });
  };
}

void Reader::run_step(const StepContext& step, StepDone done) const {
  if (has_urls_)
    return step.start_each_sample(std::bind_front(&Reader::start_reading, this), std::move(done));
  step.for_each_sample(std::bind_front(&Reader::read_now, this), std::move(done));
}

std::string Reader::sample_name(std::int64_t sample_id) const {
  return dataset_.order.kind == EpochOrder::Kind::global ? record_name(sample_id) : "";
}

std::vector<std::int64_t> some_records(std::int64_t count, std::int64_t most) {
  const Permutation order(count, {}, 0);
  std::vector<std::int64_t> records(std::min(count, most));
  for (std::int64_t place = 0; std::int64_t & record : records) record = order(place++);
  return records;
}

std::string read_listing(const Storage& storage, const std::string& location,
                         std::int64_t limit_bytes) {
  constexpr std::int64_t kPieceBytes = 8 << 20;
  // A download reads the cancel flag by itself.
  if (is_url(location)) return storage.read_whole(location, limit_bytes);
  std::string contents;
  const StoredObject file = storage.probe(location, contents);
  if (file.size_bytes > limit_bytes) {
    throw FileError(location,
                    fmt::format("has {} bytes; the limit is {}", file.size_bytes, limit_bytes));
  }
  contents.reserve(file.size_bytes);
  while (std::ssize(contents) < file.size_bytes) {
    const std::int64_t offset = std::ssize(contents);
    contents.resize(std::min(file.size_bytes, offset + kPieceBytes));
    // Opened for each piece, which notices Ctrl-C and a list that is being changed.
    storage.open(file)->read_at(offset,
                                std::as_writable_bytes(std::span(contents).subspan(offset)));
  }
  return contents;
}

TensorSpec class_label_spec() {
  return {.dtype = DType::int32, .shape = {1}, .meaning = Meaning::class_label};
}

TensorSpec text_spec() {
  return {.dtype = DType::uint8, .shape = {kVaries}, .meaning = Meaning::text};
}

Schema reader_schema(Schema schema) {
  schema.arguments.insert(
      schema.arguments.end(),
      {arg::integer("max_file_bytes", "A larger file, member or record is a bad sample.",
                    limits::kSampleFileBytes)
           .within(1, limits::kTensorBytes),
       arg::integer("samples_per_epoch",
                    "Repeats or thins out the data to an epoch of this length.")
           .within(1, limits::kSamples),
       arg::integer("repeats",
                    "Gives each record this many times in a row, for repeated augmentation. Each "
                    "has draws of its own, and an image's repeats in a batch share one decode.",
                    1)
           .within(1, 64),
       shuffle_argument()});
  schema.renamed_arguments.emplace("shuffle_after_epoch", "random_shuffle");
  schema.removed_arguments.emplace("initial_fill", "the shuffle covers the whole dataset");
  schema.role = Role::reader;
  schema.random = true;
  schema.needs_whole_steps = true;
  return schema;
}

std::vector<ArgumentSpec> path_arguments(const std::string& noun) {
  return {
      arg::texts("paths",
                 "Each is a " + noun + ", a folder of them, or a pattern with braces or wildcards.")
          .required()
          .location(),
      arg::reals("weights", "The share of an epoch that each of `paths` gets, whatever its size.")
          .at_least(0)};
}

void check_path_arguments(const BoundNode& node) {
  const std::size_t paths = node.list<std::string>("paths").size();
  const std::size_t weights = node.list<double>("weights").size();
  if (paths == 0) throw GraphError("argument 'paths' is empty");
  if (node.has("weights") && weights != paths)
    throw GraphError(fmt::format("there are {} weights for {} paths", weights, paths));
}

void read_every_record(Graph& graph, const SchemaSet& schemas, std::int64_t count) {
  for (Vertex& vertex : graph.vertices) {
    if (schemas.at(vertex.op)->find_argument("samples_per_epoch") == nullptr) continue;
    for (const char* argument : {"weights", "class_weights", "balance_classes", "weight_column",
                                 "balance_column", "repeats"})
      vertex.arguments.erase(argument);
    vertex.arguments["samples_per_epoch"] = count;
  }
}

}  // namespace headrace

#include "operators/readers/reader.h"

#include <fmt/format.h>

#include <cmath>
#include <map>
#include <numeric>

#include "core/file.h"
#include "core/hash.h"
#include "operators/families.h"

namespace headrace {

void Reader::announce(Contents contents) {
  if (contents.count == 0) throw GraphError("the dataset has no samples");
  count_ = contents.count;
  has_urls_ = contents.has_urls;
  max_file_bytes_ = node_.integer("max_file_bytes");
  weight_sums_ = std::move(contents.weights);
  std::partial_sum(weight_sums_.begin(), weight_sums_.end(), weight_sums_.begin());
  if (!weight_sums_.empty() && !std::isnormal(weight_sums_.back()))
    throw GraphError(fmt::format("the weights of its samples add up to {}", weight_sums_.back()));
  const bool has_length = node_.has("samples_per_epoch");
  dataset_ = {.size = has_length ? node_.integer("samples_per_epoch") : count_,
              .shuffle = node_.flag("random_shuffle"),
              .fingerprints = {std::move(contents.fingerprint)},
              .class_names = std::move(contents.class_names),
              .ignored_entries = contents.ignored_entries,
              .drawn_from = has_length || !weight_sums_.empty() ? count_ : 0};
}

// Systematic sampling: the records lie along a line, each as long as its weight, and an epoch takes
// evenly spaced points from a random start. So a record comes as often as its weight says, to
// within one, and its repeats are different samples, with random draws of their own.
std::int64_t Reader::record_of(const SampleContext& sample) const {
  if (dataset_.drawn_from == 0) return sample.sample_id();
  RandomStream stream({node_.random_key.seed, hash64("headrace.sampling")}, sample.epoch(), 0);
  if (weight_sums_.empty()) {
    const auto point = static_cast<__uint128_t>(sample.sample_id()) * count_ + stream.below(count_);
    return static_cast<std::int64_t>(point / *dataset_.size);
  }
  const double total = weight_sums_.back();
  const double point = (static_cast<double>(sample.sample_id()) + stream.uniform()) /
                       static_cast<double>(*dataset_.size) * total;
  return std::ranges::upper_bound(weight_sums_, std::min(point, std::nextafter(total, 0))) -
         weight_sums_.begin();
}

void Reader::run(SampleContext& sample) const {
  const std::int64_t record = record_of(sample);
  const std::string name = record_name(record);
  sample.set_origin(name);
  try {
    read(record, sample);
  } catch (const FileError& error) {
    const bool is_named = std::string_view(error.what()).starts_with(name + ": ");
    throw SampleError(is_named ? error.reason() : error.what());
  }
}

std::string Reader::sample_name(std::int64_t sample_id) const {
  return dataset_.drawn_from == 0 ? record_name(sample_id) : "";
}

void Reader::read_file_into(const std::string& location, int output, SampleContext& sample) const {
  Tensor* contents = nullptr;
  storage_.read_whole(location, max_file_bytes_, [&](std::int64_t bytes) {
    if (bytes == 0) throw FileError(location, "the file is empty");
    if (contents == nullptr) {
      contents = &sample.allocate_output(output, {bytes});
    } else if (contents->size_bytes() != bytes) {  // It was replaced during the download.
      *contents = sample.pool().take(DType::uint8, {bytes});
    }
    return contents->mutable_bytes();
  });
}

Schema reader_schema(Schema schema) {
  schema.arguments.insert(schema.arguments.end(),
                          {{.name = "max_file_bytes",
                            .type = ArgumentType::integer,
                            .doc = "A larger file, member or record is a bad sample.",
                            .fallback = limits::kSampleFileBytes,
                            .minimum = 1,
                            .maximum = limits::kTensorBytes},
                           {.name = "samples_per_epoch",
                            .type = ArgumentType::integer,
                            .doc = "Repeats or thins out the data to an epoch of this length.",
                            .minimum = 1,
                            .maximum = limits::kSamples},
                           shuffle_argument()});
  schema.renamed_arguments.emplace("shuffle_after_epoch", "random_shuffle");
  schema.removed_arguments.emplace("initial_fill", "the shuffle covers the whole dataset");
  schema.random = true;
  schema.needs_whole_steps = true;
  return schema;
}

std::vector<ArgumentSpec> path_arguments(const std::string& noun) {
  return {
      {.name = "paths",
       .type = ArgumentType::texts,
       .doc = "Each is a " + noun + ", a folder of them, or a pattern with braces or wildcards.",
       .required = true,
       .location = true},
      {.name = "weights",
       .type = ArgumentType::reals,
       .doc = "The share of an epoch that each of `paths` gets, whatever its size.",
       .minimum = 0}};
}

void check_path_arguments(const BoundNode& node) {
  const std::size_t paths = node.list<std::string>("paths").size();
  const std::size_t weights = node.list<double>("weights").size();
  if (paths == 0) throw GraphError("argument 'paths' is empty");
  if (node.has("weights") && weights != paths)
    throw GraphError(fmt::format("there are {} weights for {} paths", weights, paths));
}

std::vector<double> weigh_groups(const std::vector<std::int32_t>& group_of_record,
                                 const std::vector<double>& shares, std::vector<double> weights) {
  weights.resize(group_of_record.size(), 1);
  std::map<std::int32_t, double> totals;
  for (std::size_t record = 0; record < weights.size(); ++record)
    totals[group_of_record[record]] += weights[record];
  for (auto& [group, total] : totals) {
    if (!shares.empty() && (group < 0 || group >= std::ssize(shares)))
      throw GraphError(
          fmt::format("there are {} weights, so label {} has none", shares.size(), group));
    if (total > 0) total = (shares.empty() ? 1 : shares[group]) / total;
  }
  for (std::size_t record = 0; record < weights.size(); ++record)
    weights[record] *= totals[group_of_record[record]];
  return weights;
}

void read_every_record(Graph& graph, const SchemaSet& schemas, std::int64_t count) {
  for (Node& node : graph.nodes) {
    if (schemas.at(node.op)->find_argument("samples_per_epoch") == nullptr) continue;
    for (const char* argument :
         {"weights", "class_weights", "balance_classes", "weight_column", "balance_column"})
      node.arguments.erase(argument);
    node.arguments["samples_per_epoch"] = count;
  }
}

}  // namespace headrace

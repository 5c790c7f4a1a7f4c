#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "operators/operator.h"
#include "operators/storage/storage.h"

namespace headrace {

// An operator over numbered records. This class picks the record of each sample; a subclass lists
// the records in its constructor, and reads one.
class Reader : public Operator {
 public:
  void run(SampleContext& sample) const final;
  bool waits() const final { return has_urls_; }
  const Dataset* dataset() const final { return &dataset_; }
  std::string sample_name(std::int64_t sample_id) const final;

 protected:
  Reader(const BoundNode& node, const Resources& resources)
      : node_(node), storage_(resources.files, resources.cancelled) {}

  struct Contents {
    std::int64_t count = 0;
    std::string fingerprint{};  // Of the records, wherever they lie.
    bool has_urls = false;
    std::vector<double> weights{};  // One per record, or none.
    std::vector<std::string> class_names{};
    std::int64_t ignored_entries = 0;
  };
  // Ends the constructor.
  void announce(Contents contents);

  // A FileError blames the sample.
  virtual void read(std::int64_t record, SampleContext& sample) const = 0;
  virtual std::string record_name(std::int64_t record) const = 0;

  const Storage& storage() const { return storage_; }
  // Fills an output with the bytes of a file, which must not be empty.
  void read_file_into(const std::string& location, int output, SampleContext& sample) const;

 private:
  std::int64_t record_of(const SampleContext& sample) const;

  const BoundNode& node_;
  Storage storage_;
  Dataset dataset_;
  std::int64_t count_ = 0;
  std::int64_t max_file_bytes_ = 0;
  bool has_urls_ = false;
  std::vector<double> weight_sums_;
};

// Adds the arguments and traits that every Reader has.
Schema reader_schema(Schema schema);

// `paths` and their `weights`, for a reader of several files.
std::vector<ArgumentSpec> path_arguments(const std::string& noun);
void check_path_arguments(const BoundNode& node);

// Scales `weights`, or ones if there are none, so that the records of group g together weigh
// `shares[g]`. Without shares, all groups that have records weigh the same.
std::vector<double> weigh_groups(const std::vector<std::int32_t>& group_of_record,
                                 const std::vector<double>& shares,
                                 std::vector<double> weights = {});

// Makes readers that draw their samples give every record. `count` is Dataset::drawn_from.
void read_every_record(Graph& graph, const SchemaSet& schemas, std::int64_t count);

}  // namespace headrace

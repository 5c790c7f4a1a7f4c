#pragma once

#include <string>
#include <vector>

#include "core/system/cancellation.h"
#include "graph/graph.h"
#include "graph/order/dataset_order.h"
#include "operators/operator.h"
#include "operators/readers/listing/mount_watch.h"
#include "operators/readers/record_reads.h"
#include "storage/storage.h"

namespace headrace {

// An operator over numbered records. This class picks the record of each sample, does its reads,
// and decides whose fault a failure is. A subclass lists the records in its constructor, says which
// bytes each has, and makes the outputs from them.
class Reader : public StepOperator, public Source {
 public:
  void run_step(const StepContext& step, StepDone done) const final;
  const Source* as_source() const final { return this; }
  const Dataset& dataset() const final { return dataset_; }
  bool is_remote() const final { return has_urls_; }
  std::string sample_name(std::int64_t sample_id) const final;

 protected:
  Reader(const BoundNode& node, const Resources& resources);

  struct Contents {
    std::int64_t count = 0;
    std::string fingerprint{};  // Of the records, wherever they lie. Checkpoints hold it.
    bool has_urls = false;
    Weights weights{};
    Blocks blocks{};
    std::int64_t run_length = 1;   // See DatasetOrder::Request.
    std::vector<float> lengths{};  // Of each record, for `bucket_by`.
    std::vector<std::string> class_names{};
    std::int64_t ignored_entries = 0;
    // What else the listing has found that nodes must agree on, or a hash of it. It is needed only
    // if `proves_contents()`.
    std::string proof_details{};
  };
  // Ends the constructor. It calls `files_of`.
  void announce(Contents contents);

  // A FileError from these two, or from the reads between them, blames the sample.
  virtual void request(std::int64_t record, RecordReads& reads) const = 0;
  // Makes the outputs that the reads have not filled.
  virtual void deliver(std::int64_t /*record*/, const RecordReads& /*reads*/,
                       SampleContext& /*sample*/) const {}
  // It must not wait. A reader that learns a better name from its reads gives that to the sample.
  virtual std::string record_name(std::int64_t record) const = 0;
  // The locations of the whole files that a record is read from. Nodes compare some of their sizes,
  // and their folders are watched for a lost mount.
  virtual std::vector<std::string> files_of(std::int64_t /*record*/) const { return {}; }

  const BoundNode& node() const { return node_; }
  const Storage& storage() const { return storage_; }
  const Cancellation& cancellation() const { return cancellation_; }
  bool proves_contents() const { return proves_contents_; }

 private:
  // Also names the sample after it.
  std::int64_t choose_record(SampleContext& sample) const;
  template <typename Action>
  void blaming_the_sample(const SampleContext& sample, const Action& action) const;
  void read_now(SampleContext& sample) const;
  SampleTask start_reading(SampleContext& sample, SampleReady ready) const;
  SampleTask wait_for(std::int64_t record, const std::shared_ptr<RecordReads>& reads,
                      SampleReady ready) const;
  void watch_mounts(std::int64_t count);
  std::string prove(const Contents& contents) const;

  const BoundNode& node_;
  Storage storage_;
  Cancellation cancellation_;
  bool proves_contents_;
  Dataset dataset_;
  std::int64_t max_file_bytes_ = 0;
  bool has_urls_ = false;
  DatasetOrder order_;
  MountWatch mounts_;
};

// At most `most` of `count` records: the same on every machine, and at no regular distance.
std::vector<std::int64_t> some_records(std::int64_t count, std::int64_t most);

// The contents of a list, a manifest or annotations, which may be too large to wait for after
// Ctrl-C.
std::string read_listing(const Storage& storage, const std::string& location,
                         std::int64_t limit_bytes);

// An int32 of shape [1].
TensorSpec class_label_spec();

// Adds the arguments and traits that every Reader has.
Schema reader_schema(Schema schema);

// `paths` and their `weights`, for a reader of several files.
std::vector<ArgumentSpec> path_arguments(const std::string& noun);
void check_path_arguments(const BoundNode& node);

// Text in UTF-8.
TensorSpec text_spec();

// Makes readers that draw their samples give every record. `count` is EpochOrder::record_count.
void read_every_record(Graph& graph, const SchemaSet& schemas, std::int64_t count);

}  // namespace headrace

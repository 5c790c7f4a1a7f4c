#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/file_access.h"
#include "core/tensor.h"
#include "operators/remote_part.h"
#include "operators/sample_context.h"
#include "operators/step_context.h"
#include "operators/writers/shard_writer.h"

namespace headrace {

class CropIndexCache;

// What a reader found.
struct Dataset {
  // Without a size it is a stream: asked for its samples in order, one at a time, until it ends.
  std::optional<std::int64_t> size{};
  bool shuffle = false;
  std::uint64_t seed = 0;  // Of the shuffle. The runtime fills it in.
  // A reader gives one, of its paths and labels; a remote graph gives those of all its readers.
  std::vector<std::string> fingerprints{""};
  std::vector<std::string> class_names{};  // By label.
  std::int64_t ignored_entries = 0;        // Hidden, or matching no filter.
  // If an epoch is drawn from the records, rather than being each once: how many there are.
  std::int64_t drawn_from = 0;
  // If Resources::proves_contents: a hash of the records' sizes too, by which nodes show that they
  // hold the same data. No checkpoint holds it, so a file can be repaired between runs.
  std::string content_proof{};
};

struct SampleKey {
  std::int64_t epoch = 0;
  std::int64_t sample_id = 0;
};

// Supplies an `external_source`. Returning nothing ends a stream's epoch.
using ExternalSource = std::function<std::optional<Tensor>(SampleKey)>;

// Supplies a `python_function`, or an `external_source` with any number of outputs.
using SampleFunction = std::function<std::optional<std::vector<Tensor>>(
    SampleKey, const std::vector<Tensor>& inputs, RandomStream random)>;

// What the embedding program lends to operators, beyond the graph.
struct Resources {
  std::map<std::string, ExternalSource> external_sources{};  // By operator name.
  std::map<std::string, SampleFunction> functions{};         // Likewise. Input sets share one.

  // The runtime sets these.
  FileAccess files{};                            // Operators that open files must go through it.
  const std::atomic<bool>* cancelled = nullptr;  // For operators that wait. May be null.
  std::function<std::unique_ptr<RemotePart>(PartRequest)> connect{};
  std::shared_ptr<CropIndexCache> crop_indexes{};  // May be null.
  bool is_fed = false;                             // Its `feed` operators get data.
  bool proves_contents = false;                    // Readers fill Dataset::content_proof.
};

// The code of one node. Its constructor takes a BoundNode, which outlives it.
class Operator {
 public:
  Operator() = default;
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;
  virtual ~Operator() = default;

  // Computes one sample from its inputs, arguments and random stream alone. Many threads call it
  // at once, and it may be called again for a sample that it did not finish. SampleError blames the
  // sample and MachineError the machine; any other exception stops the job.
  virtual void run(SampleContext& sample) const;
  // Computes a whole step, by default with `run` for each sample. An operator that mixes a batch,
  // or whose work is done elsewhere, overrides this instead. It must return quickly, and either
  // throw or see to it that `done` is called once, from any thread.
  virtual void run_step(const StepContext& step, StepDone done) const;

  // True if `run` mostly waits for a server, and so must keep off the compute threads.
  virtual bool waits() const { return false; }

  // Readers only.
  virtual const Dataset* dataset() const { return nullptr; }
  // Such as its file, or empty. It is asked without running the sample, which may crash.
  virtual std::string sample_name(std::int64_t /*sample_id*/) const { return ""; }

  // The graph on nodes that its steps go to, if any.
  virtual RemotePart* remote() const { return nullptr; }
  // If the schema says `writes_shards`. It receives the bytes of the first output, in stream order.
  virtual std::unique_ptr<ShardWriter> open_shards(const JobIdentity& /*job*/) const {
    return nullptr;
  }
};

}  // namespace headrace

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "operators/sample_context.h"

namespace headrace {

// What a reader found.
struct Dataset {
  // Without a size it is a stream: asked for its samples in order, one at a time, until it ends.
  std::optional<std::int64_t> size{};
  bool shuffle = false;
  std::string fingerprint{};
  std::vector<std::string> class_names{};  // By label.
  std::int64_t ignored_entries = 0;        // Hidden, or matching no filter.
};

struct SampleKey {
  std::int64_t epoch = 0;
  std::int64_t sample_id = 0;
};

// Supplies an `external_source`. Returning nothing ends a stream's epoch.
using ExternalSource = std::function<std::optional<Tensor>(SampleKey)>;

// What the embedding program lends to operators, beyond the graph.
struct Resources {
  std::map<std::string, ExternalSource> external_sources{};  // By operator name.
};

// The code of one node. Its constructor takes a BoundNode, which outlives it.
class Operator {
 public:
  Operator() = default;
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;
  virtual ~Operator() = default;

  // Computes one sample from its inputs, arguments and random stream alone. Many threads call it
  // at once. SampleError blames the sample; any other exception stops the job.
  virtual void run(SampleContext& sample) const = 0;

  // Readers only.
  virtual const Dataset* dataset() const { return nullptr; }
};

}  // namespace headrace

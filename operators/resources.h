#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/random.h"
#include "core/tensor.h"
#include "storage/file_access.h"

namespace headrace {

struct JobServices;

struct SampleKey {
  std::int64_t epoch = 0;
  std::int64_t sample_id = 0;
};

// Supplies an `external_source`. A streaming source ends its epoch by returning nothing.
using ExternalSource = std::function<std::optional<Tensor>(SampleKey)>;

// Supplies a `python_function`, or an `external_source` with any number of outputs.
using SampleFunction = std::function<std::optional<std::vector<Tensor>>(
    SampleKey, const std::vector<Tensor>& inputs, RandomStream random)>;

// What the embedding program lends to operators, beyond the graph.
struct Resources {
  std::map<std::string, ExternalSource> external_sources{};  // By operator name.
  // Also by operator name. All vertices of a relation group call the same function.
  std::map<std::string, SampleFunction> functions{};

  // The engine sets the members below, and the embedding program leaves them alone.
  FileAccess files{};                            // Operators that open files must go through it.
  const std::atomic<bool>* cancelled = nullptr;  // For operators that wait. May be null.
  bool is_fed = false;           // True if `feed` operators get data: on a node, and in debug mode.
  bool proves_contents = false;  // If true, readers must fill in Dataset::content_proof.
  std::shared_ptr<const JobServices> services{};  // For built-in operators.
};

}  // namespace headrace

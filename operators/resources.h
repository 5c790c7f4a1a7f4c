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
  FileAccess files{};                             // Operators that open files must go through it.
  const std::atomic<bool>* cancelled = nullptr;   // For operators that wait. May be null.
  bool is_fed = false;                            // Its `feed` operators get data.
  bool proves_contents = false;                   // Readers fill Dataset::content_proof.
  std::shared_ptr<const JobServices> services{};  // For built-in operators.
};

}  // namespace headrace

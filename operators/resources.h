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
class WorkerPool;

struct SampleKey {
  std::int64_t epoch = 0;
  std::int64_t sample_id = 0;
};

// Supplies an `external_source`. A streaming source ends its epoch by returning nothing.
using ExternalSource = std::function<std::optional<Tensor>(SampleKey)>;

// Supplies a `python_function`, or an `external_source` with any number of outputs.
using SampleFunction = std::function<std::optional<std::vector<Tensor>>(
    SampleKey, const std::vector<Tensor>& inputs, RandomStream random)>;

// What a node lets the graphs of its clients do with Python.
struct PythonAccess {
  std::string interpreter = "python3";  // A path, or a name on the PATH.
  // The modules and packages whose classes and functions may be named. If none, no Python runs.
  std::vector<std::string> modules{};
  int most_workers = 1;  // For each operator.
};

// What the embedding program lends to operators, beyond the graph.
struct Resources {
  std::map<std::string, ExternalSource> external_sources{};  // By operator name.
  // Also by operator name. All vertices of a relation group call the same function.
  std::map<std::string, SampleFunction> functions{};
  // Also by operator name: the processes that compute it, in the place of a function.
  std::map<std::string, std::shared_ptr<WorkerPool>> workers{};

  // The engine sets the members below, and the embedding program leaves them alone.
  FileAccess files{};                            // Operators that open files must go through it.
  const std::atomic<bool>* cancelled = nullptr;  // For operators that wait. May be null.
  bool is_fed = false;           // True if `feed` operators get data: on a node, and in debug mode.
  bool proves_contents = false;  // If true, readers must fill in Dataset::content_proof.
  PythonAccess python{};
  std::shared_ptr<const JobServices> services{};  // For built-in operators.
};

}  // namespace headrace

#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core/batch.h"

namespace headrace {

// One step of the stream. It stays valid for as long as it is kept, and keeping it never stalls
// the pipeline.
struct StepResult {
  std::int64_t epoch = 0;
  std::vector<std::int64_t> sample_ids{};
  std::int64_t valid_count = 0;  // The samples after these are padding.
  std::vector<NamedBatch> outputs{};
  // The indexes of the valid samples that stand in for bad ones. Each of them also comes at its own
  // place in the epoch, so a score must leave these out or it would count them twice.
  std::vector<std::size_t> replacements{};

  std::size_t size() const { return sample_ids.size(); }
  bool is_valid(std::size_t index) const { return std::cmp_less(index, valid_count); }
  // Throws Error if there is no such output.
  const Batch& operator[](const std::string& name) const;
};

// A bad sample that was skipped or replaced.
struct PassedOver {
  std::int64_t sample_id = 0;
  std::string message{};
};

}  // namespace headrace

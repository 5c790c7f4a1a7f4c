#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "actors/digest.h"
#include "actors/pipeline.h"

namespace headrace::cli {

// Counts and times a run, from its own construction on.
class RunSummary {
 public:
  explicit RunSummary(bool with_digest);

  void add(const StepResult& step);
  // Charges the time since the last step to that step's epoch.
  void stop_clock();

  std::int64_t steps() const { return steps_; }
  double samples_per_second() const;

  void print_text(const Pipeline& pipeline) const;
  void print_json(const Pipeline& pipeline) const;

 private:
  struct Epoch {
    std::int64_t number;
    std::int64_t samples = 0;
    double seconds = 0;
  };

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double seconds_ = 0;  // Until the last step.
  std::int64_t samples_ = 0;
  std::int64_t steps_ = 0;
  std::vector<Epoch> epochs_;
  std::optional<Digest> digest_;
};

}  // namespace headrace::cli

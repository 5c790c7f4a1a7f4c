#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "actors/step_result.h"
#include "graph/plan.h"

namespace headrace::cli {

// Writes `FOLDER/<output>/<count>.npy` for every valid sample.
class SampleWriter {
 public:
  // A fresh job refuses a folder that holds samples. A resumed one, which has delivered
  // `resumed_count` samples, goes on after those that the folder holds.
  SampleWriter(std::filesystem::path folder, const Plan& plan,
               std::optional<std::int64_t> resumed_count);

  void write(const StepResult& step);

 private:
  std::filesystem::path path_of(const std::string& output, std::int64_t count) const;

  std::filesystem::path folder_;
  std::int64_t count_ = 0;
};

}  // namespace headrace::cli

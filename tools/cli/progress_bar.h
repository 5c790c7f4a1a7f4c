#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "graph/checkpoint.h"

namespace headrace::cli {

// One line on standard error, if that is a terminal. It is erased at the end.
class ProgressBar {
 public:
  explicit ProgressBar(std::optional<std::int64_t> epochs);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void update(std::int64_t epoch, const Checkpoint& reached, double samples_per_second);

 private:
  bool on_terminal_;
  std::optional<std::int64_t> epochs_;
  std::chrono::steady_clock::time_point last_drawn_;
};

}  // namespace headrace::cli

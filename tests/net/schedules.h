#pragma once

#include <cstdint>

#include "core/system/environment.h"

namespace headrace::test {

// The seeds that a simulation runs.
struct Schedules {
  explicit Schedules(std::int64_t usual_count)
      : count(environment_count("HEADRACE_SCHEDULES", usual_count, INT32_MAX)) {}

  std::int64_t first = environment_count("HEADRACE_FIRST_SCHEDULE", 0, INT32_MAX);
  std::int64_t count;
};

}  // namespace headrace::test

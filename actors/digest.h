#pragma once

#include <string>

#include "core/hash.h"
#include "engine/step_result.h"

namespace headrace {

// A hash of a stream. It covers the dtype, shape and bytes of each output of each sample, in order.
// It leaves out padding, and does not depend on where one batch ends and the next begins.
class Digest {
 public:
  void add(const StepResult& step);
  std::string hex() const { return hasher_.hex(); }

 private:
  Hasher hasher_;
};

}  // namespace headrace

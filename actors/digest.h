#pragma once

#include <string>

#include "core/hash.h"
#include "engine/step_result.h"

namespace headrace {

// A hash of a stream: the dtype, shape and bytes of each output of each sample, in order. It is
// blind to batch boundaries and to padding.
class Digest {
 public:
  void add(const StepResult& step);
  std::string hex() const { return hasher_.hex(); }

 private:
  Hasher hasher_;
};

}  // namespace headrace

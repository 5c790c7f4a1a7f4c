#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace headrace {

// What debug mode notes of an input or an argument.
struct OperandRecord {
  std::string kind{};               // Such as "a batch" or "a set of 2 inputs".
  std::vector<TensorSpec> specs{};  // One for each input set.
  std::string value{};              // Set for an argument that is the same for all samples.
};

struct CallRecord {
  std::string op{};
  SourceLocation where{};
  std::vector<OperandRecord> inputs{};
  std::map<std::string, OperandRecord> keywords{};

  // Throws GraphError, naming the first thing in which this differs from the first step's call.
  void hold_to(const CallRecord& first) const;
};

}  // namespace headrace

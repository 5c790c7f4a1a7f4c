#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

namespace headrace {

// The values under one name. Those of a feature list are joined, step after step.
struct Feature {
  std::vector<std::string_view> bytes{};
  std::vector<float> floats{};
  std::vector<std::int64_t> integers{};
};

// Reads TensorFlow's `Example` or `SequenceExample`. The result points into `message`. Throws
// SampleError.
std::map<std::string_view, Feature> parse_example(std::string_view message);

}  // namespace headrace

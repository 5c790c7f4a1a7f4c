#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

namespace headrace {

// The values under one name. For a feature list, the values of all its steps are joined in order.
struct Feature {
  // The numbers are those of the fields in TensorFlow's message.
  enum class Kind : std::uint8_t { none, texts, floats, ints, mixed };

  // Even an empty list of values has a kind. Only a feature list can be `mixed`.
  Kind kind = Kind::none;
  std::vector<std::string_view> bytes{};
  std::vector<float> floats{};
  std::vector<std::int64_t> integers{};
  bool is_ambiguous = false;  // A feature and a feature list both have this name.
};

using Features = std::map<std::string_view, Feature>;

// Reads TensorFlow's `Example` or `SequenceExample`. The result points into `message`. Throws
// SampleError.
Features parse_example(std::string_view message);

}  // namespace headrace

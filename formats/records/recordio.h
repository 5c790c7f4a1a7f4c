#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// MXNet's RecordIO, as im2rec and InsightFace write it.
namespace headrace {

// The offsets in an index, whose lines are a key and an offset, in rising order. Throws FileError.
std::vector<std::int64_t> parse_recordio_index(std::string_view text, const std::string& name);

struct RecordIoRecord {
  std::vector<float> labels{};
  std::string data{};

  // Reads the record that `bytes` start with. Throws SampleError.
  static RecordIoRecord parse(std::string_view bytes);
};

}  // namespace headrace

#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "formats/records/archive_input.h"

namespace headrace {

// Serves small reads that mostly move forward from blocks of a ByteSource, so that a server is not
// asked for each.
class BufferedSource {
 public:
  // `source` must outlive it. No block reaches past `end`.
  explicit BufferedSource(const ByteSource& source, std::int64_t end = INT64_MAX)
      : source_(&source), end_(std::min(end, source.size)) {}

  // Valid until the next call. Throws FileError for bytes outside the source.
  std::string_view view(std::int64_t offset, std::int64_t size);

 private:
  const ByteSource* source_;
  std::int64_t end_;
  std::int64_t start_ = 0;
  std::string block_;
};

}  // namespace headrace

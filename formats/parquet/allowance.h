#pragma once

#include <cstdint>
#include <string>

#include "core/error.h"
#include "core/limits.h"

namespace headrace::parquet {

// The memory that decoding one block may take. A few bytes can stand for billions of values, so
// every size that comes from a file is charged here before it is allocated.
class Allowance {
 public:
  explicit Allowance(std::int64_t bytes = limits::kParquetBlockBytes)
      : limit_(bytes), left_(bytes) {}

  void take(std::int64_t count, std::int64_t bytes_each = 1) {
    if (bytes_each > 0 && count > left_ / bytes_each) {
      throw SampleError("its pages would take over the limit of " + std::to_string(limit_ >> 20) +
                        " MiB to decode; write the file with smaller pages and row groups");
    }
    left_ -= count * bytes_each;
  }

 private:
  std::int64_t limit_;
  std::int64_t left_;
};

}  // namespace headrace::parquet

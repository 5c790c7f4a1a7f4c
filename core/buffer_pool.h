#pragma once

#include <cstdint>
#include <memory>

#include "core/memory.h"

namespace headrace {

// Recycles 64-byte aligned buffers by size class. Thread-safe; buffers may outlive the pool.
// Copies share one pool.
class BufferPool {
 public:
  struct Stats {
    std::int64_t allocations = 0;  // Requests that no idle buffer could serve.
    std::int64_t reuses = 0;
    std::int64_t bytes_in_use = 0;
    std::int64_t bytes_idle = 0;
    std::int64_t peak_bytes_in_use = 0;
  };

  explicit BufferPool(std::shared_ptr<Memory> memory = host_memory());

  Device device() const { return device_; }

  // The contents are unspecified.
  Buffer take(std::int64_t bytes);
  Tensor take(DType dtype, const Shape& shape) {
    return {dtype, shape, take(checked_bytes(dtype, shape)), device_};
  }

  void free_idle();
  Stats stats() const;

 private:
  class Shelves;
  Device device_;
  std::shared_ptr<Shelves> shelves_;
};

}  // namespace headrace

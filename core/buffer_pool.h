#pragma once

#include <cstdint>
#include <memory>

#include "core/memory.h"

namespace headrace {

// Recycles 64-byte aligned buffers by size class. Thread-safe; buffers may outlive the pool.
// Copies share one pool. Host memory that a running sample takes is charged to its MemoryClaim, so
// `take` and `reserve` may wait, or throw MemoryClaim::Postponed, which must be let through.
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

  // Counts `bytes` as in use until the result is destroyed. Call it before a library allocates that
  // much by itself, so that the budget and the statistics see it.
  [[nodiscard]] std::shared_ptr<void> reserve(std::int64_t bytes);

  // Before the pool allocates, it frees idle buffers so that its used and idle buffers together
  // stay near `bytes`, or near its peak use if that is larger. Requests are never refused for it.
  void limit_footprint(std::int64_t bytes);
  void free_idle();
  Stats stats() const;

 private:
  class Shelves;
  Device device_;
  std::shared_ptr<Shelves> shelves_;
};

}  // namespace headrace

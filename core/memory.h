#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/tensor.h"

namespace headrace {

// Where a BufferPool gets its blocks. Thread-safe.
class Memory {
 public:
  virtual ~Memory() = default;

  virtual Device device() const = 0;
  virtual const char* name() const = 0;
  // Aligned to 64 bytes. Null if there is no room.
  virtual std::byte* allocate(std::int64_t bytes) = 0;
  virtual void free(std::byte* block) = 0;
  // Tells a memory checker such as AddressSanitizer that only the first `used` bytes of a block may
  // be touched from now on. Pooling would otherwise hide overruns and use after free from it.
  virtual void restrict_use(std::byte* /*block*/, std::int64_t /*capacity*/,
                            std::int64_t /*used*/) {}
};

std::shared_ptr<Memory> host_memory();

}  // namespace headrace

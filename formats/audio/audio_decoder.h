#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/buffer_pool.h"

namespace headrace {

struct Sound {
  std::vector<float> samples{};  // Interleaved, with full scale at 1.
  std::int64_t channels = 0;
  std::int64_t rate = 0;
  std::shared_ptr<void> reserved{};  // Accounts for `samples` in the pool.
};

// Decodes WAV, FLAC, Ogg and whatever else libsndfile reads. Throws SampleError.
Sound decode_sound(std::span<const std::uint8_t> bytes, BufferPool& pool);

}  // namespace headrace

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/buffer_pool.h"

namespace headrace {

struct Sound {
  std::int64_t frames() const { return std::ssize(samples) / channels; }
  // Adds that many frames of silence, and returns their samples. Throws SampleError past the limit.
  std::span<float> extend(std::int64_t count, BufferPool& pool);
  // Takes the memory for that many frames in all.
  void make_room(std::int64_t count, BufferPool& pool);

  std::vector<float> samples{};  // Interleaved, with full scale at 1.
  std::int64_t channels = 0;
  std::int64_t rate = 0;
  std::shared_ptr<void> reserved{};  // Accounts for `samples` in the pool.
};

// The part of a sound to decode, in seconds.
struct SoundWindow {
  bool is_whole() const { return offset == 0 && !duration; }
  // Where it starts in a sound of that length, which counts in units of which a second has `rate`.
  std::int64_t begin(std::int64_t length, std::int64_t rate) const;

  double offset = 0;
  std::optional<double> duration{};
  // With a duration, this share of the time that the window leaves over is added to the offset.
  double position = 0;
};

// Decodes what libsndfile reads, and through FFmpeg MP3, AAC and the sound of videos. A window is
// cut off where the sound ends. Throws SampleError.
Sound decode_sound(std::string_view file, const SoundWindow& window, BufferPool& pool);

}  // namespace headrace

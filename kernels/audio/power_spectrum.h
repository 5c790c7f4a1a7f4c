#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace headrace {

// The squared Fourier transforms of several real frames at once. For one thread at a time.
class PowerSpectrum {
 public:
  static constexpr std::int64_t kFrames = 4;

  // `size` is even.
  explicit PowerSpectrum(std::int64_t size);
  ~PowerSpectrum();

  // Where to put the frames: sample n of frame f goes to `n * kFrames + f`.
  std::span<float> frames();
  // Bin b of frame f goes to `output[b * stride + f]`, for the first `count` frames.
  void compute(float* output, std::int64_t stride, std::int64_t count);

 private:
  struct Plan;
  std::unique_ptr<Plan> plan_;
};

}  // namespace headrace

#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace headrace {

// Computes the squared magnitudes of the Fourier transforms of `kFrames` real frames at once. Only
// one thread at a time may use an instance.
class PowerSpectrum {
 public:
  static constexpr std::int64_t kFrames = 4;

  // `size` is the length of a frame, and must be even.
  explicit PowerSpectrum(std::int64_t size);
  ~PowerSpectrum();

  // Where to put the frames: sample n of frame f goes to `n * kFrames + f`.
  std::span<float> frames();
  // Transforms the frames, and stores the results of the first `count` of them. Bin b of frame f
  // goes to `output[b * stride + f]`.
  void compute(float* output, std::int64_t stride, std::int64_t count);

 private:
  struct Plan;
  std::unique_ptr<Plan> plan_;
};

}  // namespace headrace

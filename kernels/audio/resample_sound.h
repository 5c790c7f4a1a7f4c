#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace headrace {

// Changes the rate of interleaved samples from `from` to `to` Hz, and fills all of `output`. Throws
// SampleError.
void resample_sound(std::span<const float> input, std::span<float> output, std::int64_t channels,
                    double from, double to);

// The name and version of the library that does it.
std::string sound_resampler_version();

}  // namespace headrace

#include "kernels/audio/resample_sound.h"

#include <fmt/format.h>
#include <soxr.h>

#include <algorithm>

#include "core/error.h"

namespace headrace {

void resample_sound(std::span<const float> input, std::span<float> output, std::int64_t channels,
                    double from, double to) {
  if (output.empty()) return;
  std::size_t made = std::min(input.size(), output.size()) / channels;
  if (from == to) {
    std::ranges::copy(input, output.begin());
  } else {
    const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
    const soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);
    if (const char* failure =
            soxr_oneshot(from, to, static_cast<unsigned>(channels), input.data(),
                         input.size() / channels, nullptr, output.data(), output.size() / channels,
                         &made, nullptr, &quality, &one_thread))
      throw SampleError(fmt::format("cannot resample: {}", failure));
  }
  std::ranges::fill(output.subspan(made * channels), 0);
}

std::string sound_resampler_version() { return soxr_version(); }

}  // namespace headrace

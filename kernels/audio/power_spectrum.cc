#include "kernels/audio/power_spectrum.h"

#include <cmath>
#include <concepts>
#include <cstring>
#include <kissfft/kissfft.hh>

namespace headrace {
namespace {

// The number type that KISS FFT is given. It is a vector with one lane for each frame, so the
// library's scalar code transforms four frames at once.
struct Lanes {
  using Vector = float __attribute__((vector_size(16)));

  Lanes() = default;
  Lanes(Vector all) : values(all) {}
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  Lanes(Number each) : values(Vector{} + static_cast<float>(each)) {}
  // KISS FFT converts only its twiddle factors to float, and their lanes are all the same.
  operator float() const { return values[0]; }

  Lanes& operator+=(Lanes other) { return *this = values + other.values; }
  Lanes& operator-=(Lanes other) { return *this = values - other.values; }
  Lanes& operator*=(Lanes other) { return *this = values * other.values; }
  Lanes operator-() const { return -values; }

  Vector values{};
};

template <typename T>
concept Operand = std::is_arithmetic_v<T> || std::same_as<T, Lanes>;

Lanes operator+(Lanes left, Lanes right) { return left += right; }
Lanes operator-(Lanes left, Lanes right) { return left -= right; }
template <Operand Left, Operand Right>
Lanes operator*(Left left, Right right) {
  return Lanes(left) *= right;
}

constexpr std::int64_t kLanes = sizeof(Lanes) / sizeof(float);

}  // namespace

struct PowerSpectrum::Plan {
  kissfft<Lanes> half_size;
  std::vector<Lanes> frames;
  std::vector<std::complex<Lanes>> spectrum;
};

PowerSpectrum::PowerSpectrum(std::int64_t size)
    : plan_(new Plan{kissfft<Lanes>(size / 2, false), std::vector<Lanes>(size),
                     std::vector<std::complex<Lanes>>(size / 2 + 1)}) {
  static_assert(kLanes == kFrames);
}

PowerSpectrum::~PowerSpectrum() = default;

std::span<float> PowerSpectrum::frames() {
  return {reinterpret_cast<float*>(plan_->frames.data()), plan_->frames.size() * kLanes};
}

void PowerSpectrum::compute(float* output, std::int64_t stride, std::int64_t count) {
  auto& [half_size, frames, spectrum] = *plan_;
  half_size.transform_real(frames.data(), spectrum.data());
  // The first and the last bin are real numbers, so KISS FFT packs them into one complex number.
  spectrum.back() = spectrum.front().imag();
  spectrum.front() = spectrum.front().real();
  for (std::size_t bin = 0; bin < spectrum.size(); ++bin) {
    const Lanes power =
        spectrum[bin].real() * spectrum[bin].real() + spectrum[bin].imag() * spectrum[bin].imag();
    if (count == kLanes) {
      std::memcpy(output + bin * stride, &power, sizeof(power));
    } else {
      for (int frame = 0; frame < count; ++frame)
        output[bin * stride + frame] = power.values[frame];
    }
  }
}

}  // namespace headrace

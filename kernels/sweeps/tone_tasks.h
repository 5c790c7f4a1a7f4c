#pragma once

#include <cstdint>

#include "kernels/image/fixed_point.h"
#include "kernels/sweeps/span.h"

// Tasks that give the bytes of Pillow's ImageOps, ImageEnhance and colour conversions. Their images
// are interleaved uint8. Unless a task says otherwise, its sweep has one row, whose columns are
// bytes.
namespace headrace::sweeps {

using Byte = std::uint8_t;

struct OnBytes {
  static constexpr Types kTypes = Types::fixed;
  using Data = Span<Byte, Byte>;
};

// Posterizing, solarizing and inverting.
struct Tone {
  static constexpr Types kTypes = Types::fixed;
  using Data = Span<Byte, Byte>;
  Byte kept_bits = 0xff;
  std::int16_t first_inverted = 256;
  std::int16_t added_to_dark = 0;  // To the values below 128.

  constexpr void run(Data span) const {
    const Tone own = *this;
    const Byte* __restrict from = span.from;
    Byte* __restrict to = span.to;
    for (std::int64_t index = span.begin; index < span.end; ++index) {
      auto value = static_cast<std::int16_t>(from[index] & own.kept_bits);
      value = static_cast<std::int16_t>(value < 128 ? value + own.added_to_dark : value);
      to[index] = static_cast<Byte>(value < own.first_inverted ? value : 255 - value);
    }
  }
};

// What the enhancements share. Each moves away from a duller image, its base: a factor of 0 gives
// that, 1 changes nothing, and a larger one extrapolates.
struct Enhancement : OnBytes {
  float factor = 1;
  bool as_tensor = false;  // Follows torchvision's code for tensors, and not Pillow's.

  constexpr Byte mix(float base, Byte value) const {
    const auto level = static_cast<float>(value);
    const auto mixed = static_cast<int>(as_tensor ? level * factor + base * (1 - factor)
                                                  : base + factor * (level - base));
    return static_cast<Byte>(mixed < 0 ? 0 : (mixed > 255 ? 255 : mixed));
  }
};

constexpr int grey_of(const Byte* rgb, bool as_tensor) {
  if (!as_tensor) return static_cast<int>(luma(rgb[0], rgb[1], rgb[2]));
  return static_cast<int>(0.2989F * static_cast<float>(rgb[0]) +
                          0.587F * static_cast<float>(rgb[1]) +
                          0.114F * static_cast<float>(rgb[2]));
}

// The base is one level: black for brightness, and the mean for contrast.
struct FromLevel : Enhancement {
  const float* level = nullptr;

  constexpr void run(Data span) const {
    const Enhancement own = *this;
    const float base = level != nullptr ? *level : 0;
    const Byte* __restrict from = span.from;
    Byte* __restrict to = span.to;
    for (std::int64_t index = span.begin; index < span.end; ++index)
      to[index] = own.mix(base, from[index]);
  }
};

// The base is each pixel's grey. The columns are RGB pixels. With one channel in the output, it
// gives just the grey.
struct FromGrey : Enhancement {
  int to_channels = 3;

  constexpr void run(Data span) const {
    const Enhancement own = *this;
    const Byte* __restrict from = span.from;
    Byte* __restrict to = span.to;
    if (to_channels == 1) {
      for (std::int64_t pixel = span.begin; pixel < span.end; ++pixel)
        to[pixel] = static_cast<Byte>(grey_of(from + 3 * pixel, false));
      return;
    }
    for (std::int64_t pixel = span.begin; pixel < span.end; ++pixel) {
      const auto grey = static_cast<float>(grey_of(from + 3 * pixel, own.as_tensor));
      for (int channel = 0; channel < 3; ++channel)
        to[3 * pixel + channel] = own.mix(grey, from[3 * pixel + channel]);
    }
  }
};

// The base is the image smoothed over 3 by 3 pixels, but for its edge. The rows are the image's.
struct FromSmooth : Enhancement {
  std::int64_t height = 0;
  std::int64_t row_bytes = 0;
  std::int64_t channels = 0;

  constexpr void run(Data span) const {
    const FromSmooth own = *this;
    const Byte* __restrict row = span.from + span.row * row_bytes;
    Byte* __restrict to = span.to + span.row * row_bytes;
    const std::int64_t last = span.row > 0 && span.row + 1 < height ? row_bytes - channels : 0;
    const std::int64_t end = last < span.end ? last : span.end;
    std::int64_t index = span.begin;
    for (; index < span.end && index < channels; ++index) to[index] = row[index];
    for (; index < end; ++index) {
      const auto column = [&](std::int64_t x) {
        return row[x - own.row_bytes] + row[x] + row[x + own.row_bytes];
      };
      const auto sum =
          static_cast<std::uint16_t>(column(index - own.channels) + column(index) +
                                     column(index + own.channels) + 4 * row[index] + 6);
      const auto smooth = static_cast<std::uint16_t>(sum / 13);
      to[index] = own.mix(smooth, row[index]);
    }
    for (; index < span.end; ++index) to[index] = row[index];
  }
};

// Goes from the image towards `sums`, which AddWeighted has made.
struct TowardsSums : Enhancement {
  const float* sums = nullptr;

  constexpr void run(Data span) const {
    const TowardsSums own = *this;
    for (std::int64_t index = span.begin; index < span.end; ++index) {
      const float sum = own.sums[index];
      const auto capped = static_cast<Byte>(sum < 255 ? sum : 255);
      span.to[index] = own.mix(span.from[index], capped);
    }
  }
};

struct AddWeighted {
  static constexpr Types kTypes = Types::fixed;
  using Data = Span<Byte, float>;
  float weight = 0;
  bool is_first = false;

  constexpr void run(Data span) const {
    const AddWeighted own = *this;
    const Byte* __restrict from = span.from;
    float* __restrict to = span.to;
    for (std::int64_t index = span.begin; index < span.end; ++index)
      to[index] = (own.is_first ? 0 : to[index]) + own.weight * static_cast<float>(from[index]);
  }
};

// Turns the hue by way of 8-bit HSV. The columns are RGB pixels. The mix of floats and doubles is
// Pillow's, and decides some last bits.
struct TurnHue : OnBytes {
  int steps = 0;  // Of 256.

  constexpr void run(Data span) const {
    const int turn = steps;
    const Byte* __restrict from = span.from;
    Byte* __restrict to = span.to;
    for (std::int64_t pixel = span.begin; pixel < span.end; ++pixel) {
      const int red = from[3 * pixel];
      const int green = from[3 * pixel + 1];
      const int blue = from[3 * pixel + 2];
      const int high = larger(red, larger(green, blue));
      const int low = -larger(-red, larger(-green, -blue));
      const auto range = static_cast<float>(larger(high - low, 1));
      const auto lack = [&](int value) { return static_cast<float>(high - value) / range; };
      const auto sixths =
          static_cast<float>(red == high ? lack(blue) - lack(green)
                                         : (green == high ? 2.0 + lack(red) - lack(blue)
                                                          : 4.0 + lack(green) - lack(red)));
      const double turns = sixths / 6.0 + 1;
      const auto hue = static_cast<float>(turns >= 1 ? turns - 1 : turns);
      const float saturation = static_cast<float>(high - low) / static_cast<float>(larger(high, 1));
      store((static_cast<int>(hue * 255.0) + turn) & 255, static_cast<int>(saturation * 255.0),
            high, to + 3 * pixel);
    }
  }

  static constexpr int larger(int first, int second) { return first > second ? first : second; }

  static constexpr void store(int hue, int saturation, int value, Byte* rgb) {
    const double sixths = hue * 6.0 / 255.0;
    const auto sector = static_cast<int>(sixths);
    const auto rest = static_cast<float>(sixths - sector);
    const auto share = static_cast<float>(saturation / 255.0);
    const auto dimmed = [&](double by) { return to_pixel<Byte>(value * (1.0 - by)); };
    const int low = dimmed(share);
    const int middle = (sector & 1) != 0 ? dimmed(share * rest) : dimmed(share * (1.0 - rest));
    // Each channel is high in two sectors, low in the opposite two, and moves in between.
    const auto level = [&](int phase) {
      phase = phase >= 6 ? phase - 6 : phase;
      return static_cast<Byte>(phase == 1 || phase == 4 ? middle
                                                        : (phase == 2 || phase == 3 ? low : value));
    };
    rgb[0] = level(sector);
    rgb[1] = level(sector + 4);
    rgb[2] = level(sector + 2);
  }
};

// Statistics take two sweeps, so that a GPU can share them out. The first has a column for each
// chunk of pixels, and the second joins the chunks.
struct Chunks {
  static constexpr Types kTypes = Types::fixed;
  static constexpr std::int64_t kPixels = 8192;
  std::int64_t pixels = 0;
  std::int64_t channels = 0;
  bool as_tensor = false;

  constexpr std::int64_t count() const { return (pixels + kPixels - 1) / kPixels; }
  constexpr std::int64_t size_of(std::int64_t chunk) const {
    return pixels - chunk * kPixels < kPixels ? pixels - chunk * kPixels : kPixels;
  }
};

struct SumGreys : Chunks {
  using Data = Span<Byte, std::int32_t>;

  constexpr void run(Data span) const {
    for (std::int64_t chunk = span.begin; chunk < span.end; ++chunk) {
      const Byte* from = span.from + chunk * kPixels * channels;
      const std::int64_t size = size_of(chunk);
      std::int32_t sum = 0;
      if (channels == 1) {
        for (std::int64_t pixel = 0; pixel < size; ++pixel) sum += from[pixel];
      } else {
        for (std::int64_t pixel = 0; pixel < size; ++pixel)
          sum += grey_of(from + 3 * pixel, as_tensor);
      }
      span.to[chunk] = sum;
    }
  }
};

// It has one column.
struct MeanGrey : Chunks {
  using Data = Span<std::int32_t, float>;

  constexpr void run(Data span) const {
    std::int64_t sum = 0;
    for (std::int64_t chunk = 0; chunk < count(); ++chunk) sum += span.from[chunk];
    const std::int64_t rounded = (2 * sum + pixels) / (2 * pixels);
    *span.to = as_tensor ? static_cast<float>(sum) / static_cast<float>(pixels)
                         : static_cast<float>(rounded);
  }
};

// Gives [chunks, channels, 256] counts.
struct CountLevels : Chunks {
  using Data = Span<Byte, std::uint16_t>;

  constexpr void run(Data span) const {
    const auto count_levels = [&](std::int64_t chunk, auto step) {
      const Byte* __restrict from = span.from + chunk * kPixels * step;
      std::uint16_t* __restrict counts = span.to + chunk * step * 256;
      for (std::int64_t index = 0; index < step * 256; ++index) counts[index] = 0;
      // The channels are counted in turn. Neighbouring pixels are often equal, and counting one
      // channel at a time would make each increment wait for the one before it.
      for (std::int64_t pixel = 0, size = size_of(chunk); pixel < size; ++pixel) {
        for (std::int64_t channel = 0; channel < step; ++channel)
          ++counts[channel * 256 + from[pixel * step + channel]];
      }
    };
    for (std::int64_t chunk = span.begin; chunk < span.end; ++chunk) {
      channels == 3 ? count_levels(chunk, std::integral_constant<std::int64_t, 3>())
                    : count_levels(chunk, channels);
    }
  }
};

// Gives each channel, which is a column, a curve that flattens its histogram or stretches it.
struct MakeCurves : Chunks {
  using Data = Span<std::uint16_t, Byte>;
  enum class Kind : std::uint8_t { stretch, flatten, flatten_as_opencv };
  Kind kind = Kind::stretch;

  constexpr void run(Data span) const {
    for (std::int64_t channel = span.begin; channel < span.end; ++channel) {
      const auto total = [&](int level) {
        std::int64_t sum = 0;
        for (std::int64_t chunk = 0; chunk < count(); ++chunk)
          sum += span.from[(chunk * channels + channel) * 256 + level];
        return sum;
      };
      int low = 0;
      int high = 255;
      while (total(low) == 0) ++low;
      while (total(high) == 0) --high;
      const std::int64_t step = (pixels - total(high)) / 255;
      const std::int64_t darkest = total(low);
      std::int64_t below = 0;
      for (int level = 0; level < 256; below += total(level++)) {
        std::int64_t value = level;
        if (kind == Kind::stretch) value = stretched(level, low, high);
        if (kind == Kind::flatten && step > 0) value = (below + step / 2) / step;
        if (kind == Kind::flatten_as_opencv && low < high)
          value = ((below + total(level) - darkest) * 510 / (pixels - darkest) + 1) / 2;
        span.to[channel * 256 + level] =
            static_cast<Byte>(value < 0 ? 0 : (value > 255 ? 255 : value));
      }
    }
  }

  constexpr int stretched(int level, int low, int high) const {
    if (low == high) return level;
    if (as_tensor) {
      return static_cast<int>(static_cast<float>(level - low) /
                              (static_cast<float>(high - low) * (1.0F / 255)));
    }
    const double scale = 255.0 / (high - low);
    return static_cast<int>(level * scale + -low * scale);
  }
};

// The columns are pixels.
struct ApplyCurves : OnBytes {
  const Byte* curves = nullptr;
  std::int64_t channels = 0;

  constexpr void run(Data span) const {
    const auto apply = [&, levels = curves](auto step) {
      const Byte* __restrict from = span.from;
      Byte* __restrict to = span.to;
      for (std::int64_t pixel = span.begin; pixel < span.end; ++pixel) {
        for (std::int64_t channel = 0; channel < step; ++channel)
          to[pixel * step + channel] = levels[channel * 256 + from[pixel * step + channel]];
      }
    };
    channels == 3 ? apply(std::integral_constant<std::int64_t, 3>()) : apply(channels);
  }
};

// One pass of Pillow's box blur, along the middle axis of [rows, size, inner]. The columns are the
// two last axes. The weights have 24 fractional bits.
struct BoxBlur : OnBytes {
  std::int64_t size = 0;
  std::int64_t inner = 0;
  std::int64_t radius = 0;
  std::uint32_t weight = 0;
  std::uint32_t end_weight = 0;  // Of the place beyond the radius on either side.

  constexpr void run(Data span) const {
    const Byte* from = span.from + span.row * size * inner;
    for (std::int64_t column = span.begin; column < span.end; ++column) {
      const std::int64_t place = column / inner;
      const auto at = [&](std::int64_t offset) -> std::uint32_t {
        return from[column + (shown_place(place + offset, size, Border::edge) - place) * inner];
      };
      std::uint32_t sum = (at(-radius - 1) + at(radius + 1)) * end_weight + (1 << 23);
      for (std::int64_t offset = -radius; offset <= radius; ++offset) sum += at(offset) * weight;
      span.to[span.row * size * inner + column] = static_cast<Byte>(sum >> 24);
    }
  }
};

}  // namespace headrace::sweeps

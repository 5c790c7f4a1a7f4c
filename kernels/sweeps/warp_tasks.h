#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "kernels/sweeps/span.h"

// Tasks that move pixels about. Coordinates count pixels from the first corner, so a pixel's centre
// lies at a half.
namespace headrace::sweeps {

// Keeps a coordinate where an integer can hold it. NaN lands outside every image.
constexpr double bounded(double place) {
  constexpr double kFar = 1e9;
  return place > -kFar ? (place < kFar ? place : kFar) : -kFar;
}

constexpr std::int64_t floor_of(double place) {
  const auto whole = static_cast<std::int64_t>(place);
  return static_cast<double>(whole) > place ? whole - 1 : whole;
}

// What the warps of an interleaved image need. Their columns are output pixels. The table holds the
// pixel to use for places outside the source.
struct WarpGeometry {
  // Three rows of three, from the output's coordinates to the source's.
  std::array<double, 9> matrix{};
  // If set, these hold each output pixel's place in the source, and the matrix only shifts that.
  const float* map_x = nullptr;
  const float* map_y = nullptr;
  std::int64_t source_width = 0;
  std::int64_t source_height = 0;
  std::int64_t width = 0;
  std::int64_t channels = 0;
  Border border = Border::fill;

  constexpr bool is_affine() const {
    return map_x == nullptr && matrix[6] == 0 && matrix[7] == 0 && matrix[8] == 1;
  }

  constexpr std::array<double, 2> locate(std::int64_t column, std::int64_t row) const {
    if (map_x != nullptr) {
      return {bounded(map_x[row * width + column] + matrix[2]),
              bounded(map_y[row * width + column] + matrix[5])};
    }
    const double x = static_cast<double>(column) + 0.5;
    const double y = static_cast<double>(row) + 0.5;
    const double across = matrix[0] * x + matrix[1] * y + matrix[2];
    const double down = matrix[3] * x + matrix[4] * y + matrix[5];
    if (is_affine()) return {bounded(across), bounded(down)};
    const double depth = matrix[6] * x + matrix[7] * y + matrix[8];
    return {bounded(across / depth), bounded(down / depth)};
  }
};

struct WarpNearest : WarpGeometry {
  static constexpr Types kTypes = Types::bits;

  template <typename Bits>
  constexpr void run(Span<Bits, Bits, Bits> span) const {
    if (is_affine() && border == Border::fill) return run_affine(span);
    for (std::int64_t column = span.begin; column < span.end; ++column) {
      const auto [across, down] = locate(column, span.row);
      const std::int64_t x = shown_place(floor_of(across), source_width, border);
      const std::int64_t y = shown_place(floor_of(down), source_height, border);
      const Bits* pixel =
          x < 0 || y < 0 ? span.table : span.from + (y * source_width + x) * channels;
      for (std::int64_t channel = 0; channel < channels; ++channel)
        span.to[(span.row * width + column) * channels + channel] = pixel[channel];
    }
  }

  // Coordinates have 16 fractional bits, which picks the same pixels as Pillow.
  template <typename Bits>
  constexpr void run_affine(Span<Bits, Bits, Bits> span) const {
    const auto fixed = [](double value) { return floor_of(value * 65536 + 0.5); };
    const auto [a, b, c, d, e, f, g, h, i] = matrix;
    const std::int64_t x_step = fixed(a);
    const std::int64_t y_step = fixed(d);
    const std::int64_t x_start = fixed(c + a * 0.5 + b * 0.5) + span.row * fixed(b);
    const std::int64_t y_start = fixed(f + d * 0.5 + e * 0.5) + span.row * fixed(e);
    const auto columns = static_cast<std::uint64_t>(source_width);
    const auto rows = static_cast<std::uint64_t>(source_height);
    const auto move_pixels = [&](auto count) {
      Bits* __restrict to = span.to + span.row * width * count;
      for (std::int64_t column = span.begin; column < span.end; ++column) {
        const auto x = static_cast<std::uint64_t>((x_start + column * x_step) >> 16);
        const auto y = static_cast<std::uint64_t>((y_start + column * y_step) >> 16);
        const Bits* pixel =
            x < columns && y < rows ? span.from + (y * columns + x) * count : span.table;
        for (std::int64_t channel = 0; channel < count; ++channel)
          to[column * count + channel] = pixel[channel];
      }
    };
    channels == 3 ? move_pixels(std::integral_constant<std::int64_t, 3>()) : move_pixels(channels);
  }
};

// Interpolates between 2 by 2 source pixels, or between 4 by 4 with Pillow's cubic. With the border
// `fill`, an integer result is cut off rather than rounded, as in Pillow.
template <int Taps>
struct WarpFiltered : WarpGeometry {
  static constexpr Types kTypes = Types::same_pixels;

  template <typename Real>
  static constexpr void mix(const Real* v, double share, Real& result) {
    if constexpr (Taps == 2) {
      result = v[0] + (v[1] - v[0]) * share;
    } else {
      const Real square = 2 * (v[0] - v[1]) + v[2] - v[3];
      const Real cube = -v[0] + v[1] - v[2] + v[3];
      result = v[1] + share * (-v[0] + v[2] + share * (square + share * cube));
    }
  }

  template <typename Pixel>
  constexpr void run(Span<Pixel, Pixel> span) const {
    for (std::int64_t column = span.begin; column < span.end; ++column) {
      const auto [x, y] = locate(column, span.row);
      Pixel* to = span.to + (span.row * width + column) * channels;
      if (border == Border::fill && (x < 0 || y < 0 || x >= static_cast<double>(source_width) ||
                                     y >= static_cast<double>(source_height))) {
        for (std::int64_t channel = 0; channel < channels; ++channel)
          to[channel] = to_pixel<Pixel>(span.table[channel]);
      } else {
        filter(span, x - 0.5, y - 0.5, to);
      }
    }
  }

  template <typename Pixel>
  constexpr void filter(const Span<Pixel, Pixel>& span, double x, double y, Pixel* to) const {
    const std::int64_t left = floor_of(x);
    const std::int64_t top = floor_of(y);
    const std::int64_t first_x = left + 1 - Taps / 2;
    const std::int64_t first_y = top + 1 - Taps / 2;
#ifndef __CUDACC__
    if constexpr (sizeof(Pixel) == 1) {
      if (channels == 3 && first_x >= 0 && first_y >= 0 && first_x + Taps < source_width &&
          first_y + Taps <= source_height)
        return filter_colours(span.from + (first_y * source_width + first_x) * 3,
                              x - static_cast<double>(left), y - static_cast<double>(top), to);
    }
#endif
    const Border beyond = border == Border::fill ? Border::edge : border;
    std::array<std::int64_t, Taps> xs{};
    std::array<std::int64_t, Taps> ys{};
    for (int tap = 0; tap < Taps; ++tap) {
      xs[tap] = shown_place(first_x + tap, source_width, beyond) * channels;
      ys[tap] = shown_place(first_y + tap, source_height, beyond) * channels;
    }
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      std::array<double, Taps> rows{};
      for (int down = 0; down < Taps; ++down) {
        std::array<double, Taps> values{};
        for (int across = 0; across < Taps; ++across) {
          values[across] = (xs[across] | ys[down]) < 0
                               ? span.table[channel]
                               : span.from[ys[down] * source_width + xs[across] + channel];
        }
        mix(values.data(), x - static_cast<double>(left), rows[down]);
      }
      double mixed = 0;
      mix(rows.data(), y - static_cast<double>(top), mixed);
      to[channel] = finish<Pixel>(mixed);
    }
  }

#ifndef __CUDACC__
  // The same sums for the CPU, away from the edges, with the three channels in one vector. Its
  // fourth lane reads into the next pixel, and is dropped.
  void filter_colours(const std::uint8_t* corner, double x_share, double y_share,
                      std::uint8_t* to) const {
    using Integers [[gnu::vector_size(16)]] = std::int32_t;
    using Reals [[gnu::vector_size(32)]] = double;
    Reals rows[Taps];  // NOLINT(modernize-avoid-c-arrays): a template would drop the attribute.
    for (int down = 0; down < Taps; ++down) {
      Reals values[Taps];  // NOLINT(modernize-avoid-c-arrays)
      for (int across = 0; across < Taps; ++across) {
        const std::uint8_t* pixel = corner + (down * source_width + across) * 3;
        const Integers bytes = {pixel[0], pixel[1], pixel[2], pixel[3]};
        values[across] = __builtin_convertvector(bytes, Reals);
      }
      mix(&values[0], x_share, rows[down]);
    }
    Reals mixed;
    mix(&rows[0], y_share, mixed);
    const Integers whole =
        __builtin_convertvector(mixed + (border == Border::fill ? 0 : 0.5), Integers);
    const Integers capped = whole > 0 ? (whole < 255 ? whole : 255) : 0;
    for (int channel = 0; channel < 3; ++channel)
      to[channel] = static_cast<std::uint8_t>(capped[channel]);
  }
#endif

  template <typename Pixel>
  constexpr Pixel finish(double value) const {
    if constexpr (std::is_floating_point_v<Pixel>) {
      return static_cast<Pixel>(value);
    } else {
      constexpr double kTop = std::numeric_limits<Pixel>::max();
      value += border == Border::fill ? 0 : 0.5;
      return static_cast<Pixel>(value > 0 ? (value < kTop ? value : kTop) : 0);
    }
  }
};

// What the warps of a volume need. Their rows are those of all output slices, and their columns
// output voxels. The table holds the voxel to use outside the source.
struct VolumeGeometry {
  std::array<double, 12> matrix{};       // Three rows of four, from the output's x, y and z.
  std::array<std::int64_t, 3> source{};  // Width, height and depth.
  std::int64_t width = 0;
  std::int64_t height = 0;
  std::int64_t channels = 0;
  Border border = Border::fill;

  constexpr double locate(int axis, std::int64_t column, std::int64_t row) const {
    const auto centre = [](std::int64_t index) { return static_cast<double>(index) + 0.5; };
    const double* factors = &matrix[4 * static_cast<std::size_t>(axis)];
    return bounded(factors[0] * centre(column) + factors[1] * centre(row % height) +
                   factors[2] * centre(row / height) + factors[3]);
  }

  // The first element of the voxel that a place shows, or -1.
  constexpr std::int64_t voxel(std::array<std::int64_t, 3> place, Border beyond) const {
    for (int axis = 0; axis < 3; ++axis)
      place[axis] = shown_place(place[axis], source[axis], beyond);
    if ((place[0] | place[1] | place[2]) < 0) return -1;
    return ((place[2] * source[1] + place[1]) * source[0] + place[0]) * channels;
  }
};

struct WarpVolumeNearest : VolumeGeometry {
  static constexpr Types kTypes = Types::bits;

  template <typename Bits>
  constexpr void run(Span<Bits, Bits, Bits> span) const {
    for (std::int64_t column = span.begin; column < span.end; ++column) {
      std::array<std::int64_t, 3> place{};
      for (int axis = 0; axis < 3; ++axis) place[axis] = floor_of(locate(axis, column, span.row));
      const std::int64_t first = voxel(place, border);
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        span.to[(span.row * width + column) * channels + channel] =
            first < 0 ? span.table[channel] : span.from[first + channel];
      }
    }
  }
};

// It filters across the edge with either kind of fill.
struct WarpVolumeLinear : VolumeGeometry {
  static constexpr Types kTypes = Types::same_pixels;

  template <typename Pixel>
  constexpr void run(Span<Pixel, Pixel> span) const {
    for (std::int64_t column = span.begin; column < span.end; ++column) {
      std::array<std::int64_t, 3> low{};
      std::array<double, 3> share{};
      for (int axis = 0; axis < 3; ++axis) {
        const double place = locate(axis, column, span.row) - 0.5;
        low[axis] = floor_of(place);
        share[axis] = place - static_cast<double>(low[axis]);
      }
      std::array<std::int64_t, 8> corners{};
      for (int corner = 0; corner < 8; ++corner) {
        corners[corner] = voxel(
            {low[0] + (corner & 1), low[1] + (corner >> 1 & 1), low[2] + (corner >> 2)}, border);
      }
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        std::array<double, 8> values{};
        for (int corner = 0; corner < 8; ++corner) {
          values[corner] =
              corners[corner] < 0 ? span.table[channel] : span.from[corners[corner] + channel];
        }
        for (std::size_t axis = 0, count = 4; axis < 3; ++axis, count /= 2) {
          for (std::size_t pair = 0; pair < count; ++pair) {
            WarpFiltered<2>::mix(&values[2 * pair], share[axis], values[pair]);
          }
        }
        span.to[(span.row * width + column) * channels + channel] = to_pixel<Pixel>(values[0]);
      }
    }
  }
};

// An array seen as [outer, size, inner], whose middle axis gets another size. The sweep's rows are
// the outer axis, and its columns the two others of the output.
struct AlongAxis {
  std::int64_t from_size = 0;
  std::int64_t to_size = 0;
  std::int64_t inner = 1;
};

// The table has, as int32, the source's place for each of the output's.
struct Gather : AlongAxis {
  static constexpr Types kTypes = Types::bits;

  template <typename Bits>
  constexpr void run(Span<Bits, Bits, Bits> span) const {
    const void* table = span.table;
    const auto* places = static_cast<const std::int32_t*>(table);
    const Bits* __restrict from = span.from + span.row * from_size * inner;
    Bits* __restrict to = span.to + span.row * to_size * inner;
    for (std::int64_t column = span.begin, place = column / inner; column < span.end;) {
      // Places that follow one another in the source too are copied as one run.
      const std::int64_t shift = (places[place] - place) * inner;
      while (place * inner < span.end && (places[place] - place) * inner == shift) ++place;
      const std::int64_t end = place * inner < span.end ? place * inner : span.end;
      for (; column < end; ++column) to[column] = from[column + shift];
    }
  }
};

// The table has `entries` floats for each place of the output: its first tap, how many it has, and
// their weights.
struct Resample : AlongAxis {
  static constexpr Types kTypes = Types::any_pixels;
  std::int64_t entries = 0;

  template <typename In, typename Out>
  constexpr void run(Span<In, Out> span) const {
    constexpr int kBlock = 16;
    for (std::int64_t column = span.begin, place = column / inner; column < span.end; ++place) {
      const std::int64_t line = (span.row * from_size - place) * inner;
      Out* to = span.to + span.row * to_size * inner;
      const float* taps = span.table + place * entries;
      const std::int64_t end = (place + 1) * inner < span.end ? (place + 1) * inner : span.end;
      for (; column + kBlock <= end; column += kBlock)
        sum<kBlock>(taps, span.from + (line + column), to + column);
      for (; column < end; ++column) sum<1>(taps, span.from + (line + column), to + column);
    }
  }

  template <int Count, typename In, typename Out>
  constexpr void sum(const float* taps, const In* from, Out* to) const {
    std::array<float, Count> sums{};
    from += static_cast<std::int64_t>(taps[0]) * inner;
    for (int tap = 0; tap < static_cast<int>(taps[1]); ++tap, from += inner) {
      for (int index = 0; index < Count; ++index)
        sums[index] += taps[2 + tap] * static_cast<float>(from[index]);
    }
    for (int index = 0; index < Count; ++index) to[index] = to_pixel<Out>(sums[index]);
  }
};

}  // namespace headrace::sweeps

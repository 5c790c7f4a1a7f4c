#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/limits.h"
#include "kernels/expression/elementary.h"
#include "kernels/sweeps/span.h"

// The tasks of sweeps that copy, filter and normalize.
namespace headrace::sweeps {

// Moves elements between two strided arrays. Strides count elements. Axis 0 is the sweep's columns,
// and the other axes together make its rows. If `from` is null, it reads from the table, which is
// how an array is filled.
struct Copy {
  static constexpr Types kTypes = Types::bits;
  struct Axis {
    std::int64_t extent = 1;
    std::int64_t from_stride = 0;
    std::int64_t to_stride = 0;
  };
  std::array<Axis, limits::kRank + 1> axes{};
  int rank = 0;

  template <typename Bits>
  constexpr void run(Span<Bits, Bits, Bits> span) const {
    const Bits* __restrict from = span.from != nullptr ? span.from : span.table;
    Bits* __restrict to = span.to;
    for (int axis = 1; axis < rank; ++axis) {
      const std::int64_t place = span.row % axes[axis].extent;
      span.row /= axes[axis].extent;
      from += place * axes[axis].from_stride;
      to += place * axes[axis].to_stride;
    }
    const auto [extent, from_stride, to_stride] = axes[0];
    if (from_stride == 1 && to_stride == 1) {
      for (std::int64_t x = span.begin; x < span.end; ++x) to[x] = from[x];
    } else if (from_stride == 0 && to_stride == 1) {
      for (std::int64_t x = span.begin; x < span.end; ++x) to[x] = *from;
    } else {
      for (std::int64_t x = span.begin; x < span.end; ++x)
        to[x * to_stride] = from[x * from_stride];
    }
  }
};

// Multiplies each pixel by a matrix. The sweep has one row, whose columns are pixels of 1 or 3
// interleaved channels.
struct ColorMatrix {
  static constexpr Types kTypes = Types::any_pixels;
  // One for each output channel: three factors, and then a constant that is added.
  std::array<std::array<float, 4>, 3> rows{};
  int from_channels = 3;
  int to_channels = 3;

  template <typename In, typename Out>
  constexpr void run(Span<In, Out> span) const {
    if (from_channels == 1) return apply<1, 3>(span.from, span.to, span.begin, span.end);
    if (to_channels == 1) return apply<3, 1>(span.from, span.to, span.begin, span.end);
    apply<3, 3>(span.from, span.to, span.begin, span.end);
  }

  template <int From, int To, typename In, typename Out>
  constexpr void apply(const In* __restrict from, Out* __restrict to, std::int64_t begin,
                       std::int64_t end) const {
    const auto matrix = rows;  // A local copy, so the compiler knows that stores cannot change it.
    for (std::int64_t pixel = begin; pixel < end; ++pixel) {
      for (int output = 0; output < To; ++output) {
        float sum = matrix[output][3];
        for (int input = 0; input < From; ++input)
          sum += matrix[output][input] * static_cast<float>(from[pixel * From + input]);
        to[pixel * To + output] = to_pixel<Out>(sum);
      }
    }
  }
};

// A weighted sum of `taps` elements that lie `tap_stride` apart. The table has the weights.
struct Convolve {
  static constexpr Types kTypes = Types::any_pixels;
  std::int64_t from_row_stride = 0;
  std::int64_t to_row_stride = 0;
  std::int64_t tap_stride = 0;
  std::int64_t taps = 0;

  template <typename In, typename Out>
  constexpr void run(Span<In, Out> span) const {
    constexpr int kBlock = 64;
    if (span.end - span.begin < kBlock) {
      for (std::int64_t column = span.begin; column < span.end; ++column) sum<1>(span, column);
      return;
    }
    for (std::int64_t column = span.begin; column + kBlock < span.end; column += kBlock)
      sum<kBlock>(span, column);
    sum<kBlock>(span, span.end - kBlock);
  }

  template <int Count, typename In, typename Out>
  constexpr void sum(const Span<In, Out>& span, std::int64_t first) const {
    std::array<float, Count> sums{};
    const In* from = span.from + span.row * from_row_stride + first;
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      const float weight = span.table[tap];
      for (int index = 0; index < Count; ++index)
        sums[index] += weight * static_cast<float>(from[tap * tap_stride + index]);
    }
    Out* to = span.to + span.row * to_row_stride + first;
    for (int index = 0; index < Count; ++index) to[index] = to_pixel<Out>(sums[index]);
  }
};

// Replaces each key by its value in the table, which has the values of the keys below `entries` and
// then one for all other keys. The sweep has one row.
struct Lookup {
  static constexpr Types kTypes = Types::keys_to_bits;
  std::uint64_t entries = 0;

  template <typename Key, typename Bits>
  constexpr void run(Span<Key, Bits, Bits> span) const {
    const std::uint64_t other = entries;
    for (std::int64_t index = span.begin; index < span.end; ++index) {
      const auto key = static_cast<std::uint64_t>(+span.from[index]);
      span.to[index] = span.table[key < other ? key : other];
    }
  }
};

// A weighted mean of two arrays of one type. The sweep has one row.
struct MixTwo {
  static constexpr Types kTypes = Types::same_pixels;
  const void* other = nullptr;
  float share = 1;  // Of the first.

  template <typename Pixel>
  constexpr void run(Span<Pixel, Pixel> span) const {
    const float own = share;
    const Pixel* __restrict first = span.from;
    const auto* __restrict second = static_cast<const Pixel*>(other);
    Pixel* __restrict to = span.to;
    for (std::int64_t index = span.begin; index < span.end; ++index)
      to[index] = to_pixel<Pixel>(own * static_cast<float>(first[index]) +
                                  (1 - own) * static_cast<float>(second[index]));
  }
};

// Adds normal noise. Each draw depends only on the key and the element's index, so the elements can
// be computed in any order. The sweep has one row.
struct Noise {
  static constexpr Types kTypes = Types::same_pixels;
  std::uint64_t key = 0;
  float mean = 0;
  float stddev = 1;

  template <typename In, typename Out>
  constexpr void run(Span<In, Out> span) const {
    const Noise own = *this;
    const In* __restrict from = span.from;
    Out* __restrict to = span.to;
    for (std::int64_t index = span.begin; index < span.end; ++index)
      to[index] = to_pixel<Out>(static_cast<float>(from[index]) + own.mean +
                                own.stddev * normal(own.bits(index)));
  }

  // The counter-based generator Philox2x32-10.
  constexpr std::uint32_t bits(std::uint64_t index) const {
    auto left = static_cast<std::uint32_t>(index);
    auto right = static_cast<std::uint32_t>((index ^ key) >> 32);
    for (std::uint32_t round = 0; round < 10; ++round) {
      const std::uint64_t product = std::uint64_t{0xD256D193} * left;
      left = static_cast<std::uint32_t>(product >> 32) ^ right ^
             (static_cast<std::uint32_t>(key) + round * 0x9E3779B9);
      right = static_cast<std::uint32_t>(product);
    }
    return left;
  }

  // Turns random bits into a normal draw, by the inverse error function in M. Giles, "Approximating
  // the erfinv function", 2010.
  template <typename Bits>
  static constexpr float normal(Bits bits) {
    const float x = static_cast<float>(static_cast<std::int32_t>(bits) >> 8 | 1) * 0x1p-23F;
    const auto w = static_cast<float>(-elementary::log((1 - x) * (1 + x)));
    const auto polynomial = [](float at, auto... coefficients) {
      float sum = 0;
      ((sum = sum * at + coefficients), ...);
      return sum;
    };
    const float centre =
        polynomial(w - 2.5F, 2.81022636e-08F, 3.43273939e-07F, -3.5233877e-06F, -4.39150654e-06F,
                   0.00021858087F, -0.00125372503F, -0.00417768164F, 0.246640727F, 1.50140941F);
    const float tail = polynomial(std::sqrt(w) - 3, -0.000200214257F, 0.000100950558F,
                                  0.00134934322F, -0.00367342844F, 0.00573950773F, -0.0076224613F,
                                  0.00943887047F, 1.00167406F, 2.83297682F);
    return std::numbers::sqrt2_v<float> * x * (w < 5 ? centre : tail);
  }
};

// An array seen as [outer, groups, inner], where each group is normalized by statistics of its own.
// That takes three sweeps, so that a GPU can share out the sums: ChunkMoments, JoinMoments and
// Rescale. For example, to normalize each channel of an HWC image of 100x50x3, outer is 5000,
// groups is 3 and inner is 1. Each group then has 5000 members, in 5 chunks.
struct Grouping {
  static constexpr std::int64_t kChunk = 1024;

  std::int64_t outer = 1;
  std::int64_t groups = 1;
  std::int64_t inner = 1;

  constexpr std::int64_t members() const { return outer * inner; }
  constexpr std::int64_t chunks() const { return (members() + kChunk - 1) / kChunk; }
};

struct Moments {
  double mean = 0;
  double squares = 0;  // The sum of the squared distances from that mean.
};

// Finds the Moments of each chunk. The sweep's rows are the groups, and its columns their chunks.
struct ChunkMoments : Grouping {
  static constexpr Types kTypes = Types::pixels_to_sums;
  using Sum = Moments;
  template <typename In>
  constexpr void run(Span<In, Moments> span) const {
    for (std::int64_t chunk = span.begin; chunk < span.end; ++chunk) {
      const std::int64_t left = members() - chunk * kChunk;
      const std::int64_t count = left < kChunk ? left : kChunk;
      std::int64_t place = chunk * kChunk % inner;
      std::int64_t line = (chunk * kChunk / inner * groups + span.row) * inner;
      // The sums are taken around the first member, so that a large mean costs them no precision.
      const double base = span.from[line + place];
      double sum = 0;
      double squares = 0;
      for (std::int64_t member = 0; member < count; ++member) {
        const double distance = span.from[line + place] - base;
        sum += distance;
        squares += distance * distance;
        if (++place < inner) continue;
        place = 0;
        line += groups * inner;
      }
      const double offset = sum / static_cast<double>(count);
      span.to[span.row * chunks() + chunk] = {base + offset, squares - sum * offset};
    }
  }
};

// Joins the chunks of each group into a mean and a factor for Rescale. The sweep has one row, whose
// columns are the groups. The table has a given mean and standard deviation for each group; where
// one is NaN, it is computed from the data.
struct JoinMoments : Grouping {
  static constexpr Types kTypes = Types::fixed;
  using Data = Span<Moments, float>;
  double scale = 1;
  double epsilon = 0;
  double degrees = 1;  // What the squares are divided by.

  template <typename Out>
  constexpr void run(Span<Moments, Out> span) const {
    for (std::int64_t group = span.begin; group < span.end; ++group) {
      const auto total = [&](auto term) {
        double sum = 0;
        for (std::int64_t chunk = 0; chunk < chunks(); ++chunk) {
          const std::int64_t left = members() - chunk * kChunk;
          sum += term(span.from[group * chunks() + chunk],
                      static_cast<double>(left < kChunk ? left : kChunk));
        }
        return sum;
      };
      double mean = span.table[2 * group];
      if (std::isnan(mean))
        mean = total([](Moments part, double count) { return part.mean * count; }) /
               static_cast<double>(members());
      const double given = span.table[2 * group + 1];
      const double squares = total([&](Moments part, double count) {
        return part.squares + count * (part.mean - mean) * (part.mean - mean);
      });
      const double variance = epsilon + (std::isnan(given) ? squares / degrees : given * given);
      span.to[2 * group] = static_cast<Out>(mean);
      span.to[2 * group + 1] =
          static_cast<Out>(variance > 0 && degrees > 0 ? scale / std::sqrt(variance) : 0);
    }
  }
};

// Computes (input - mean) * factor + shift. Each group's mean and factor come from `pairs` if
// JoinMoments computed them, and otherwise from the table. The sweep's columns are the inner axis,
// or the groups if `inner` is 1.
struct Rescale : Grouping {
  static constexpr Types kTypes = Types::any_pixels;
  const float* pairs = nullptr;
  float shift = 0;

  template <typename In, typename Out>
  constexpr void run(Span<In, Out> span) const {
    const std::int64_t first = span.row * (inner > 1 ? inner : groups);
    const In* __restrict from = span.from + first;
    Out* __restrict to = span.to + first;
    const float* __restrict pair = pairs != nullptr ? pairs : span.table;
    const auto apply = [&, added = shift](auto group_of) {
      for (std::int64_t x = span.begin; x < span.end; ++x)
        to[x] = to_pixel<Out>((static_cast<float>(from[x]) - pair[2 * group_of(x)]) *
                                  pair[2 * group_of(x) + 1] +
                              added);
    };
    if (inner == 1) return apply([](std::int64_t column) { return column; });
    apply([group = span.row % groups](std::int64_t) { return group; });
  }
};

}  // namespace headrace::sweeps

#include "kernels/image/simd_kernels.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/error.h"
#include "core/system/text.h"

// The kernels need vectors whose size is known when compiling.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/image/simd_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// This header must come after the two above.
#include <hwy/cache_control.h>

HWY_BEFORE_NAMESPACE();
namespace headrace::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// One lane is one wide pixel.
using PixelTag = hn::CappedTag<std::int32_t, kGroup>;
using Pixels = hn::Vec<PixelTag>;
constexpr PixelTag kPixels;
constexpr std::int64_t kLanes = hn::MaxLanes(kPixels);
// How far ahead rows are prefetched. A batch is too large for the cache, and the processor's own
// prefetching stops at every page.
constexpr std::int64_t kPrefetchBytes = 2048;

HWY_INLINE Pixels load_pixels(const std::uint8_t* wide) {
  return hn::LoadU(kPixels, reinterpret_cast<const std::int32_t*>(wide));
}

// Fixed-point sums of weighted pixels, a vector per channel.
template <int Channels>
class Sums {
 public:
  HWY_INLINE Sums() {
    for (Pixels& sum : sums_) sum = hn::Set(kPixels, 1 << (kWeightBits - 1));
  }

  HWY_INLINE void add(Pixels pixels, Pixels weights) {
    for (int channel = 0; channel < Channels; ++channel) {
      const Pixels values =
          hn::And(hn::ShiftRightSame(pixels, 8 * channel), hn::Set(kPixels, 0xff));
      sums_[channel] = hn::Add(sums_[channel], hn::Mul(values, weights));
    }
  }

  HWY_INLINE void store(std::uint8_t* wide) const {
    Pixels packed = hn::Zero(kPixels);
    for (int channel = 0; channel < Channels; ++channel) {
      const Pixels value = hn::Max(hn::ShiftRight<kWeightBits>(sums_[channel]), hn::Zero(kPixels));
      packed =
          hn::Or(packed, hn::ShiftLeftSame(hn::Min(value, hn::Set(kPixels, 0xff)), 8 * channel));
    }
    hn::Store(packed, kPixels, reinterpret_cast<std::int32_t*>(wide));
  }

 private:
  Pixels sums_[Channels];  // NOLINT(modernize-avoid-c-arrays): std::array lacks the target's
                           // attributes.
};

#if HWY_TARGET == HWY_SCALAR

template <int Channels>
HWY_INLINE void add_taps(const RowFilter& filter, const std::uint8_t* source,
                         const std::int32_t* offsets, const std::int32_t* weights,
                         Sums<Channels>& sums) {
  for (std::int64_t tap = 0; tap < filter.tap_count; ++tap) {
    sums.add(load_pixels(source + *offsets + tap * filter.pixel_bytes),
             hn::Set(kPixels, weights[tap * kGroup]));
  }
}

#else

using ByteTag = hn::Repartition<std::uint8_t, PixelTag>;

// Block n of the result is the 16 bytes at `offsets[4 * n]`.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const std::uint8_t* source,
                                    const std::int32_t* offsets) {
  if constexpr (hn::MaxLanes(Tag()) == 16) {
    return hn::LoadU(tag, source + *offsets);
  } else {
    constexpr hn::Half<Tag> kHalf;
    return hn::Combine(tag, load_blocks(kHalf, source, offsets + hn::MaxLanes(kHalf) / 4),
                       load_blocks(kHalf, source, offsets));
  }
}

// For each pixel size, the shuffle that spreads a block's first four pixels to four bytes each.
alignas(16) constexpr auto kSpread = [] {
  std::array<std::array<std::uint8_t, 16>, 5> table{};
  for (int size = 0; size < 5; ++size) {
    for (int byte = 0; byte < 16; ++byte) table[size][byte] = byte / 4 * size + byte % 4;
  }
  return table;
}();

// A gather per tap would be slow. One load brings four taps of one output pixel, and a 4x4
// transposition within each block turns four such loads into one tap of four pixels.
template <int Channels>
HWY_INLINE void add_taps(const RowFilter& filter, const std::uint8_t* source,
                         const std::int32_t* offsets, const std::int32_t* weights,
                         Sums<Channels>& sums) {
  constexpr ByteTag kBytes;
  constexpr hn::Repartition<std::int64_t, PixelTag> kPairs;
  const auto spread = hn::LoadDup128(kBytes, kSpread[filter.pixel_bytes].data());
  for (std::int64_t left = filter.tap_count; left > 0; left -= 4) {
    const Pixels a =
        hn::BitCast(kPixels, hn::TableLookupBytes(load_blocks(kBytes, source, offsets), spread));
    const Pixels b = hn::BitCast(
        kPixels, hn::TableLookupBytes(load_blocks(kBytes, source, offsets + 1), spread));
    const Pixels c = hn::BitCast(
        kPixels, hn::TableLookupBytes(load_blocks(kBytes, source, offsets + 2), spread));
    const Pixels d = hn::BitCast(
        kPixels, hn::TableLookupBytes(load_blocks(kBytes, source, offsets + 3), spread));
    auto ab = hn::BitCast(kPairs, hn::InterleaveLower(kPixels, a, b));
    auto cd = hn::BitCast(kPairs, hn::InterleaveLower(kPixels, c, d));
    sums.add(hn::BitCast(kPixels, hn::InterleaveLower(kPairs, ab, cd)),
             hn::LoadU(kPixels, weights));
    if (left == 1) break;
    sums.add(hn::BitCast(kPixels, hn::InterleaveUpper(kPairs, ab, cd)),
             hn::LoadU(kPixels, weights + kGroup));
    if (left == 2) break;
    ab = hn::BitCast(kPairs, hn::InterleaveUpper(kPixels, a, b));
    cd = hn::BitCast(kPairs, hn::InterleaveUpper(kPixels, c, d));
    sums.add(hn::BitCast(kPixels, hn::InterleaveLower(kPairs, ab, cd)),
             hn::LoadU(kPixels, weights + 2 * kGroup));
    if (left == 3) break;
    sums.add(hn::BitCast(kPixels, hn::InterleaveUpper(kPairs, ab, cd)),
             hn::LoadU(kPixels, weights + 3 * kGroup));
    if (left == 4) break;
    source += std::int64_t{4} * filter.pixel_bytes;
    weights += 4 * kGroup;
  }
}

#endif

template <int Channels>
void filter_row_of(const RowFilter& filter, const std::uint8_t* source,
                   std::uint8_t* HWY_RESTRICT wide) {
  const std::int64_t width = std::ssize(filter.offsets);
  for (std::int64_t group = 0; group < width; group += kGroup) {
    const std::int32_t* weights = filter.weights.data() + group * filter.tap_count;
    for (const std::int64_t lane : {std::int64_t{0}, kGroup / 2})
      hwy::Prefetch(source + 2 * filter.row_bytes + filter.offsets[group + lane]);
    for (std::int64_t lane = 0; lane < kGroup; lane += kLanes) {
      Sums<Channels> sums;
      add_taps(filter, source, filter.offsets.data() + group + lane, weights + lane, sums);
      sums.store(wide + 4 * (group + lane));
    }
  }
}

template <int Channels>
void blend_rows_of(std::span<const WeightedRow> rows, std::int64_t width,
                   std::uint8_t* HWY_RESTRICT wide) {
  for (std::int64_t x = 0; x < width; x += kLanes) {
    Sums<Channels> sums;
    for (const WeightedRow& row : rows)
      sums.add(load_pixels(row.wide + 4 * x), hn::Set(kPixels, row.weight));
    sums.store(wide + 4 * x);
  }
}

void filter_row(const RowFilter& filter, const std::uint8_t* source, std::uint8_t* wide) {
  static constexpr std::array kByChannels = {filter_row_of<1>, filter_row_of<2>, filter_row_of<3>,
                                             filter_row_of<4>};
  kByChannels[filter.channels - 1](filter, source, wide);
}

void blend_rows(std::span<const WeightedRow> rows, std::int64_t width, int channels,
                std::uint8_t* wide) {
  static constexpr std::array kByChannels = {blend_rows_of<1>, blend_rows_of<2>, blend_rows_of<3>,
                                             blend_rows_of<4>};
  kByChannels[channels - 1](rows, width, wide);
}

void normalize_channel(const std::uint8_t* wide, const ChannelScale& scale,
                       std::span<float> output) {
  constexpr hn::Rebind<float, PixelTag> kFloats;
  const auto [channel, mean, factor, shift] = scale;
  // Streaming stores save fetching a cache line before it is overwritten, but they pay only if
  // whole lines are written.
  const bool is_whole_lines =
      (reinterpret_cast<std::uintptr_t>(output.data()) | output.size_bytes()) % 64 == 0;
  std::int64_t x = 0;
  for (; x + kLanes <= std::ssize(output); x += kLanes) {
    const Pixels values =
        hn::And(hn::ShiftRightSame(load_pixels(wide + 4 * x), 8 * channel), hn::Set(kPixels, 0xff));
    const auto centered = hn::Sub(hn::ConvertTo(kFloats, values), hn::Set(kFloats, mean));
    const auto scaled =
        hn::Add(hn::Mul(centered, hn::Set(kFloats, factor)), hn::Set(kFloats, shift));
    if (is_whole_lines) {
      hn::Stream(scaled, kFloats, output.data() + x);
    } else {
      hwy::Prefetch(output.data() + x + kPrefetchBytes / sizeof(float));
      hn::StoreU(scaled, kFloats, output.data() + x);
    }
  }
  for (; x < std::ssize(output); ++x)
    output[x] = (static_cast<float>(wide[4 * x + channel]) - mean) * factor + shift;
}

#if HWY_TARGET != HWY_SCALAR

// Four packed RGB pixels fill three 32-bit lanes, and four wide pixels fill four. So converting
// between the two takes one shuffle of lanes, and one of the bytes within each block of 16.
template <typename T, std::size_t Count, typename Source>
constexpr std::array<T, Count> shuffle_table(Source source) {
  std::array<T, Count> table{};
  for (std::size_t place = 0; place < Count; ++place)
    table[place] = static_cast<T>(std::min(source(place), Count - 1));
  return table;
}

constexpr auto skip_fourth = [](std::size_t place) { return place + place / 3; };
constexpr auto add_fourth = [](std::size_t place) { return place - place / 4; };
alignas(16) constexpr auto kPackBytes = shuffle_table<std::uint8_t, 16>(skip_fourth);
constexpr auto kPackLanes = shuffle_table<std::int32_t, kLanes>(skip_fourth);
constexpr auto kWidenLanes = shuffle_table<std::int32_t, kLanes>(add_fourth);

#endif

void pack_rgb(const std::uint8_t* wide, std::int64_t width, std::uint8_t* rgb) {
  std::int64_t x = 0;
#if HWY_TARGET != HWY_SCALAR
  const auto bytes = hn::LoadDup128(ByteTag(), kPackBytes.data());
  const auto lanes = hn::SetTableIndices(kPixels, kPackLanes.data());
  for (; 3 * x + 4 * kLanes <= 3 * width; x += kLanes) {
    hwy::Prefetch(rgb + 3 * x + kPrefetchBytes);
    const auto blocks = hn::TableLookupBytes(hn::LoadU(ByteTag(), wide + 4 * x), bytes);
    const Pixels packed = hn::TableLookupLanes(hn::BitCast(kPixels, blocks), lanes);
    hn::StoreU(hn::BitCast(ByteTag(), packed), ByteTag(), rgb + 3 * x);
  }
#endif
  for (; x < width; ++x) std::memcpy(rgb + 3 * x, wide + 4 * x, 3);
}

void widen_rgb(const std::uint8_t* rgb, std::int64_t width, bool mirrors, std::uint8_t* wide) {
  std::int64_t x = 0;
#if HWY_TARGET != HWY_SCALAR
  const auto bytes = hn::LoadDup128(ByteTag(), kSpread[3].data());
  const auto lanes = hn::SetTableIndices(kPixels, kWidenLanes.data());
  for (; 3 * x + 4 * kLanes <= 3 * width; x += kLanes) {
    hwy::Prefetch(rgb + 3 * x + kPrefetchBytes);
    const Pixels packed = hn::BitCast(kPixels, hn::LoadU(ByteTag(), rgb + 3 * x));
    const auto blocks = hn::BitCast(ByteTag(), hn::TableLookupLanes(packed, lanes));
    const Pixels pixels = hn::BitCast(kPixels, hn::TableLookupBytes(blocks, bytes));
    hn::StoreU(mirrors ? hn::Reverse(kPixels, pixels) : pixels, kPixels,
               reinterpret_cast<std::int32_t*>(wide) + (mirrors ? width - kLanes - x : x));
  }
#endif
  for (; x < width; ++x) std::memcpy(wide + 4 * (mirrors ? width - 1 - x : x), rgb + 3 * x, 3);
}

std::int64_t target() { return HWY_TARGET; }

}  // namespace headrace::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::simd {
namespace {

// The list is made only once, since Highway stops reporting the other targets when one is chosen.
const std::vector<std::int64_t>& targets() {
  static const std::vector<std::int64_t> all = hwy::SupportedAndGeneratedTargets();
  return all;
}

}  // namespace

HWY_EXPORT(filter_row);
HWY_EXPORT(blend_rows);
HWY_EXPORT(normalize_channel);
HWY_EXPORT(pack_rgb);
HWY_EXPORT(widen_rgb);
HWY_EXPORT(target);

void filter_row(const RowFilter& filter, const std::uint8_t* source, std::uint8_t* wide) {
  HWY_DYNAMIC_DISPATCH(filter_row)(filter, source, wide);
}

void blend_rows(std::span<const WeightedRow> rows, std::int64_t width, int channels,
                std::uint8_t* wide) {
  HWY_DYNAMIC_DISPATCH(blend_rows)(rows, width, channels, wide);
}

void normalize_channel(const std::uint8_t* wide, const ChannelScale& scale,
                       std::span<float> output) {
  HWY_DYNAMIC_DISPATCH(normalize_channel)(wide, scale, output);
}

void finish_normalizing() { hwy::FlushStream(); }

void pack_rgb(const std::uint8_t* wide, std::int64_t width, std::uint8_t* rgb) {
  HWY_DYNAMIC_DISPATCH(pack_rgb)(wide, width, rgb);
}

void widen_rgb(const std::uint8_t* rgb, std::int64_t width, bool mirrors, std::uint8_t* wide) {
  HWY_DYNAMIC_DISPATCH(widen_rgb)(rgb, width, mirrors, wide);
}

std::vector<std::string> available_targets() {
  std::vector<std::string> names;
  for (const std::int64_t target : targets()) names.push_back(lowercase(hwy::TargetName(target)));
  return names;
}

std::string active_target() { return lowercase(hwy::TargetName(HWY_DYNAMIC_DISPATCH(target)())); }

void use_target(const std::string& name) {
  const std::vector<std::string> names = available_targets();
  const auto found = std::ranges::find(names, lowercase(name));
  if (found == names.end()) {
    throw Error(fmt::format("SIMD target '{}' is not available; choose from {}", name,
                            fmt::join(names, ", ")));
  }
  hwy::GetChosenTarget().Update(targets()[found - names.begin()]);
}

}  // namespace headrace::simd
#endif

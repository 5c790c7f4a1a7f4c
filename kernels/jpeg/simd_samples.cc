#include "kernels/jpeg/simd_samples.h"

#include <cstring>

// The kernels need vectors whose size is known when compiling.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/jpeg/simd_samples.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array lacks the target's attributes.
HWY_BEFORE_NAMESPACE();
namespace headrace::jpeg::simd::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR

bool idct_row(const std::int16_t* blocks, std::span<const std::int32_t> offsets,
              const Quantizer& quantizer, std::uint8_t* samples, std::int64_t row_bytes) {
  for (const std::int32_t offset : offsets) {
    const auto store_row = [&](int y, std::uint64_t bytes) {
      std::memcpy(samples + y * row_bytes, &bytes, sizeof(bytes));
    };
    if (!idct(blocks + offset, quantizer, store_row)) return false;
    samples += 8;
  }
  return true;
}

void blend_row(const ComponentGrid& grid, int y, const std::uint8_t* near, const std::uint8_t* far,
               std::int64_t count, std::uint8_t* pixels) {
  for (int x = 0; x < count * grid.x.step; ++x) {
    const int at = grid.x.near(x);
    const int beside = grid.x.blends ? at + 2 * (x % 2) - 1 : at;
    const int sum = blend(blend(near[at], far[at]), blend(near[beside], far[beside]));
    pixels[x] = (sum + grid.bias(x, y)) >> 4;
  }
}

void to_rgb_row(const std::uint8_t* y, const std::uint8_t* cb, const std::uint8_t* cr,
                std::int64_t count, std::uint8_t* wide) {
  for (std::int64_t x = 0; x < count; ++x)
    std::ranges::copy(to_rgb(y[x], cb[x], cr[x]), wide + 4 * x);
}

#else

namespace hn = hwy::HWY_NAMESPACE;

using ShortTag = hn::CappedTag<std::int16_t, std::size_t{8} * kBlocksTogether>;
using Shorts = hn::Vec<ShortTag>;
constexpr ShortTag kShorts;
constexpr hn::RebindToUnsigned<ShortTag> kUnsigned;
constexpr hn::Repartition<std::int32_t, ShortTag> kInts;
constexpr hn::Rebind<std::uint8_t, ShortTag> kBytes;
using Ints = hn::Vec<decltype(kInts)>;
constexpr std::int64_t kLanes = hn::MaxLanes(kShorts);

constexpr std::int32_t pair_of(int first, int second) {
  return static_cast<std::int32_t>(static_cast<unsigned>(second) << 16 | (first & 0xffff));
}

// Adds two products to each lane of `sums`: of the two halves of that lane in `pairs` and
// `weights`.
HWY_INLINE Ints add_products(Ints sums, Ints pairs, Ints weights) {
  Ints odd = hn::Zero(kInts);
  const Ints products = hn::ReorderWidenMulAccumulate(
      kInts, hn::BitCast(kShorts, pairs), hn::BitCast(kShorts, weights), hn::Zero(kInts), odd);
  return hn::Add(sums, hn::RearrangeToOddPlusEven(products, odd));
}

// Pairs the first four lanes, or the last four, in each 128 bits of `a` and `b`.
HWY_INLINE Ints lower_pairs(Shorts a, Shorts b) {
  return hn::BitCast(kInts, hn::InterleaveLower(kShorts, a, b));
}
HWY_INLINE Ints upper_pairs(Shorts a, Shorts b) {
  return hn::BitCast(kInts, hn::InterleaveUpper(kShorts, a, b));
}

// Shifts and saturates. In each 128 bits, the result has the four lanes of `a`, then those of `b`.
// Highway leaves that order open, but all the targets above have it, and the tests try each.
template <int Shift>
HWY_INLINE Shorts narrow(Ints a, Ints b) {
  return hn::ReorderDemote2To(kShorts, hn::ShiftRight<Shift>(a), hn::ShiftRight<Shift>(b));
}

// The inverse DCT works on several blocks at once. A vector holds the same row of each, in 128 bits
// apiece, so no value ever has to move between blocks.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_rows(Tag tag, const std::int16_t* row, const std::int32_t* offsets) {
  if constexpr (hn::MaxLanes(Tag()) == 8) {
    return hn::LoadU(tag, row + *offsets);
  } else {
    constexpr hn::Half<Tag> kHalf;
    return hn::Combine(tag, load_rows(kHalf, row, offsets + hn::MaxLanes(kHalf) / 8),
                       load_rows(kHalf, row, offsets));
  }
}

// Frequencies are multiplied in pairs: 0 and 2, 1 and 3, 4 and 6, 5 and 7. Even pairs thus hold
// even frequencies.
constexpr int first_frequency(int pair) { return pair / 2 * 4 + pair % 2; }

alignas(16) constexpr auto kPairWeights = [] {
  std::array<std::array<std::int32_t, 4>, 4> weights{};
  for (int pair = 0; pair < 4; ++pair) {
    for (int sample = 0; sample < 4; ++sample) {
      weights[pair][sample] = pair_of(idct_weight(sample, first_frequency(pair)),
                                      idct_weight(sample, first_frequency(pair) + 2));
    }
  }
  return weights;
}();

struct Halves {
  Ints front;  // Of the samples 0 to 3.
  Ints back;   // Of their mirror images, 7 to 4.
};

// With `IsSmooth`, the frequencies from 4 on are known to be zero.
template <bool IsSmooth>
HWY_INLINE Halves weigh(const Ints (&pairs)[4], const Ints (&weights)[4], int bias) {
  Ints even = add_products(hn::Set(kInts, bias), pairs[0], weights[0]);
  Ints odd = add_products(hn::Zero(kInts), pairs[1], weights[1]);
  if constexpr (!IsSmooth) {
    even = add_products(even, pairs[2], weights[2]);
    odd = add_products(odd, pairs[3], weights[3]);
  }
  return {hn::Add(even, odd), hn::Sub(even, odd)};
}

// The pass along a row makes four samples in four lanes, each from all of the row's pairs. Returns
// the samples plus kSampleReach.
template <bool IsSmooth>
HWY_INLINE Shorts finish_row(Shorts row, std::uint8_t* samples) {
  const Ints all = hn::BitCast(kInts, row);
  const auto [front, back] = weigh<IsSmooth>(
      {hn::Broadcast<0>(all), hn::Broadcast<1>(all), hn::Broadcast<2>(all), hn::Broadcast<3>(all)},
      {hn::LoadDup128(kInts, kPairWeights[0].data()), hn::LoadDup128(kInts, kPairWeights[1].data()),
       hn::LoadDup128(kInts, kPairWeights[2].data()),
       hn::LoadDup128(kInts, kPairWeights[3].data())},
      (2 * kSampleReach + 1) << (kRowShift - 1));
  const Shorts raised = narrow<kRowShift>(front, hn::Shuffle0123(back));
  hn::StoreU(hn::DemoteTo(kBytes, hn::Sub(raised, hn::Set(kShorts, kSampleReach - 128))), kBytes,
             samples);
  return raised;
}

// Returns the bits that any of the samples plus kSampleReach has.
template <bool IsSmooth>
HWY_INLINE Shorts transform(const Shorts (&rows)[8], std::uint8_t* samples,
                            std::int64_t row_bytes) {
  constexpr int kHalf = 1 << (kColumnShift - 1);
  const Ints left[4] = {lower_pairs(rows[0], rows[2]), lower_pairs(rows[1], rows[3]),
                        lower_pairs(rows[4], rows[6]), lower_pairs(rows[5], rows[7])};
  const Ints right[4] = {upper_pairs(rows[0], rows[2]), upper_pairs(rows[1], rows[3]),
                         upper_pairs(rows[4], rows[6]), upper_pairs(rows[5], rows[7])};
  Shorts bits = hn::Zero(kShorts);
  for (int y = 0; y < 4; ++y) {
    const Ints weights[4] = {hn::Set(kInts, kPairWeights[0][y]), hn::Set(kInts, kPairWeights[1][y]),
                             hn::Set(kInts, kPairWeights[2][y]),
                             hn::Set(kInts, kPairWeights[3][y])};
    const Halves low = weigh<IsSmooth>(left, weights, kHalf);
    const Halves high = IsSmooth ? low : weigh<false>(right, weights, kHalf);
    bits = hn::Or3(
        bits,
        finish_row<IsSmooth>(narrow<kColumnShift>(low.front, high.front), samples + y * row_bytes),
        finish_row<IsSmooth>(narrow<kColumnShift>(low.back, high.back),
                             samples + (7 - y) * row_bytes));
  }
  return bits;
}

HWY_INLINE bool is_zero(Shorts values) {
  return hn::AllTrue(kShorts, hn::Eq(values, hn::Zero(kShorts)));
}

// Multiplies the first `Count` rows, and returns by how much any exceeds its limit.
template <std::size_t Count>
HWY_INLINE Shorts dequantize(Shorts (&rows)[8], const Quantizer& quantizer) {
  auto excess = hn::Zero(kUnsigned);
#pragma GCC unroll 8
  for (std::size_t y = 0; y < Count; ++y) {
    excess = hn::Or(excess, hn::SaturatedSub(hn::BitCast(kUnsigned, hn::Abs(rows[y])),
                                             hn::LoadDup128(kUnsigned, &quantizer.limits[8 * y])));
    rows[y] = hn::Mul(rows[y], hn::LoadDup128(kShorts, &quantizer.factors[8 * y]));
  }
  return hn::BitCast(kShorts, excess);
}

bool idct_row(const std::int16_t* blocks, std::span<const std::int32_t> offsets,
              const Quantizer& quantizer, std::uint8_t* samples, std::int64_t row_bytes) {
  Shorts excess = hn::Zero(kShorts);
  Shorts bits = hn::Zero(kShorts);
  for (std::size_t first = 0; first < offsets.size(); first += kLanes / 8, samples += kLanes) {
    Shorts rows[8];
#pragma GCC unroll 8
    for (std::size_t y = 0; y < 8; ++y)
      rows[y] = load_rows(kShorts, blocks + 8 * y, &offsets[first]);
    const Shorts top = hn::Or3(hn::Or(rows[0], rows[1]), rows[2], rows[3]);
    const Shorts bottom = hn::Or3(hn::Or(rows[4], rows[5]), rows[6], rows[7]);
    if (is_zero(hn::Or(bottom, hn::ShiftRightLanes<4>(kShorts, top)))) {
      excess = hn::Or(excess, dequantize<4>(rows, quantizer));
      bits = hn::Or(bits, transform<true>(rows, samples, row_bytes));
    } else {
      excess = hn::Or(excess, dequantize<8>(rows, quantizer));
      bits = hn::Or(bits, transform<false>(rows, samples, row_bytes));
    }
  }
  return is_zero(hn::OrAnd(excess, bits, hn::Set(kShorts, -2 * kSampleReach)));
}

HWY_INLINE Shorts load_samples(const std::uint8_t* samples) {
  return hn::PromoteTo(kShorts, hn::LoadU(kBytes, samples));
}

HWY_INLINE Shorts blend_all(Shorts near, Shorts far) {
  return hn::Add(hn::Add(near, near), hn::Add(near, far));
}

HWY_INLINE Shorts blend_down(const std::uint8_t* near, const std::uint8_t* far) {
  return blend_all(load_samples(near), load_samples(far));
}

HWY_INLINE Shorts blend_across(Shorts near, Shorts far, int bias) {
  return hn::ShiftRight<4>(hn::Add(blend_all(near, far), hn::Set(kShorts, bias)));
}

void blend_row(const ComponentGrid& grid, int y, const std::uint8_t* near, const std::uint8_t* far,
               std::int64_t count, std::uint8_t* pixels) {
  const int even_bias = grid.bias(0, y);
  const int odd_bias = grid.bias(1, y);
  const bool blends_across = grid.x.blends;
  for (std::int64_t x = 0; x < count; x += kLanes) {
    const Shorts own = blend_down(near + x, far + x);
    if (blends_across) {
      const Shorts even = blend_across(own, blend_down(near + x - 1, far + x - 1), even_bias);
      const Shorts odd = blend_across(own, blend_down(near + x + 1, far + x + 1), odd_bias);
      constexpr hn::Repartition<std::uint8_t, ShortTag> kAllBytes;
      hn::StoreU(hn::BitCast(kAllBytes, hn::Or(even, hn::ShiftLeft<8>(odd))), kAllBytes,
                 pixels + 2 * x);
    } else {
      hn::StoreU(hn::DemoteTo(kBytes, blend_across(own, own, even_bias)), kBytes, pixels + x);
    }
  }
}

HWY_INLINE Shorts to_level(Shorts luma, Shorts whole, Shorts fraction) {
  return hn::Min(hn::Max(hn::Add(hn::Add(luma, whole), fraction), hn::Zero(kShorts)),
                 hn::Set(kShorts, 255));
}

// The factors do not fit 16 bits, so each is split into a whole number and a fraction. For red and
// blue, 15 bits of the fraction round all 256 values as its 16 bits do.
void to_rgb_row(const std::uint8_t* y, const std::uint8_t* cb, const std::uint8_t* cr,
                std::int64_t count, std::uint8_t* wide) {
  constexpr int kOne = 1 << 16;
  const Ints half = hn::Set(kInts, kOne / 2);
  const Ints to_green = hn::Set(kInts, pair_of(kGreenPerCb, kGreenPerCr + kOne));
  for (std::int64_t x = 0; x < count; x += kLanes) {
    const Shorts luma = load_samples(y + x);
    const Shorts u = hn::Sub(load_samples(cb + x), hn::Set(kShorts, 128));
    const Shorts v = hn::Sub(load_samples(cr + x), hn::Set(kShorts, 128));
    const Shorts red =
        to_level(luma, v, hn::MulFixedPoint15(v, hn::Set(kShorts, (kRedPerCr - kOne) / 2)));
    const Shorts green = to_level(luma, hn::Neg(v),
                                  narrow<16>(add_products(half, lower_pairs(u, v), to_green),
                                             add_products(half, upper_pairs(u, v), to_green)));
    const Shorts blue = to_level(
        luma, hn::Add(u, u), hn::MulFixedPoint15(u, hn::Set(kShorts, (kBluePerCb - 2 * kOne) / 2)));
    hn::StoreInterleaved2(hn::Or(red, hn::ShiftLeft<8>(green)), blue, kShorts,
                          reinterpret_cast<std::int16_t*>(wide + 4 * x));
  }
}

#endif

void grey_to_rgb_row(const std::uint8_t* HWY_RESTRICT y, std::int64_t count,
                     std::uint8_t* HWY_RESTRICT wide) {
  for (std::int64_t x = 0; x < count; ++x) {
    const std::uint32_t pixel = y[x] * 0x01010101U;
    std::memcpy(wide + 4 * x, &pixel, sizeof(pixel));
  }
}

}  // namespace headrace::jpeg::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
// NOLINTEND(modernize-avoid-c-arrays)

#if HWY_ONCE
namespace headrace::jpeg::simd {

HWY_EXPORT(idct_row);
HWY_EXPORT(blend_row);
HWY_EXPORT(to_rgb_row);
HWY_EXPORT(grey_to_rgb_row);

bool idct_row(const std::int16_t* blocks, std::span<const std::int32_t> offsets,
              const Quantizer& quantizer, std::uint8_t* samples, std::int64_t row_bytes) {
  return HWY_DYNAMIC_DISPATCH(idct_row)(blocks, offsets, quantizer, samples, row_bytes);
}

void blend_row(const ComponentGrid& grid, int y, const std::uint8_t* near, const std::uint8_t* far,
               std::int64_t count, std::uint8_t* pixels) {
  HWY_DYNAMIC_DISPATCH(blend_row)(grid, y, near, far, count, pixels);
}

void to_rgb_row(const std::uint8_t* y, const std::uint8_t* cb, const std::uint8_t* cr,
                std::int64_t count, std::uint8_t* wide) {
  HWY_DYNAMIC_DISPATCH(to_rgb_row)(y, cb, cr, count, wide);
}

void grey_to_rgb_row(const std::uint8_t* y, std::int64_t count, std::uint8_t* wide) {
  HWY_DYNAMIC_DISPATCH(grey_to_rgb_row)(y, count, wide);
}

}  // namespace headrace::jpeg::simd
#endif

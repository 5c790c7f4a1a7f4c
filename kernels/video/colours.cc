// Models of video were trained on what FFmpeg's scaler gives on x86, so these kernels keep its
// habits, which depend on the picture:
//
//   8 bits, 4:2:0 or 4:2:2, an even height   Chroma is repeated both ways.
//   otherwise, an even width                 It is repeated across, and interpolated down.
//   otherwise                                It is interpolated both ways.
//
// Where chroma is repeated across, each term of a colour is rounded down by itself, which makes
// pictures about one level darker than the standards say. Output of 16 bits is rounded only once.
//
// The compiler vectorizes the loops, once for each instruction set.

#include "kernels/video/colours.h"

#include <algorithm>
#include <cmath>
#include <vector>

#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/video/colours.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace headrace::colours::HWY_NAMESPACE {

// red = y * luma + v * red_v, and so on, once the samples have been freed of their offsets.
template <typename T>
struct Factors {
  T black;
  T middle;
  T luma;
  T red_v;
  T green_u;
  T green_v;
  T blue_u;
};

// For colours from 0 to `white`.
Factors<double> factors_of(const PlanarPicture& picture, double white) {
  const double unit = 1 << (picture.bits - 8);
  const double most = (1 << picture.bits) - 1;
  const bool is_full = picture.is_full_range || picture.is_rgb;
  const double chroma = white / (is_full ? most : 224 * unit);
  const double red = 2 * (1 - picture.red_weight) * chroma;
  const double blue = 2 * (1 - picture.blue_weight) * chroma;
  const double green_weight = 1 - picture.red_weight - picture.blue_weight;
  return {is_full ? 0 : 16 * unit,
          128 * unit,
          white / (is_full ? most : 219 * unit),
          red,
          -blue * picture.blue_weight / green_weight,
          -red * picture.red_weight / green_weight,
          blue};
}

HWY_INLINE std::uint32_t wide_pixel(int red, int green, int blue) {
  const auto byte = [](int value) {
    return static_cast<std::uint32_t>(std::min(std::max(value, 0), 255));
  };
  return byte(red) | byte(green) << 8 | byte(blue) << 16;
}

const std::uint8_t* row_of(const PlanarPicture& picture, int plane, std::int64_t y) {
  return picture.planes[plane].origin + y * picture.planes[plane].row_bytes;
}

// The usual picture: 8 bits, and two pixels of a row to each chroma sample.
void convert_repeating(const PlanarPicture& picture, Region region, const ImageView& rgb) {
  constexpr int kFractionBits = 13;
  const Factors<double> exact = factors_of(picture, 255);
  const auto fixed = [](double factor) {
    return static_cast<int>(std::lround(factor * (1 << kFractionBits)));
  };
  const Factors<int> by{static_cast<int>(exact.black),
                        128,
                        fixed(exact.luma),
                        fixed(exact.red_v),
                        fixed(exact.green_u),
                        fixed(exact.green_v),
                        fixed(exact.blue_u)};
  // What chroma adds to each colour, for whole pairs of pixels.
  const std::int64_t first_pair = region.x / 2;
  const std::int64_t pairs = (region.x + region.width + 1) / 2 - first_pair;
  std::vector<std::int16_t> added(6 * pairs);
  std::int16_t* __restrict reds = added.data();
  std::int16_t* __restrict greens = reds + 2 * pairs;
  std::int16_t* __restrict blues = greens + 2 * pairs;
  const std::int64_t odd = region.x % 2;
  const std::int64_t width = region.width;
  for (std::int64_t y = region.y; y < region.y + region.height; ++y) {
    if (y == region.y || y >> picture.shift_y != (y - 1) >> picture.shift_y) {
      const std::uint8_t* __restrict us = row_of(picture, 1, y >> picture.shift_y) + first_pair;
      const std::uint8_t* __restrict vs = row_of(picture, 2, y >> picture.shift_y) + first_pair;
      for (std::int64_t pair = 0; pair < pairs; ++pair) {
        const int u = us[pair] - by.middle;
        const int v = vs[pair] - by.middle;
        reds[2 * pair] = reds[2 * pair + 1] =
            static_cast<std::int16_t>(v * by.red_v >> kFractionBits);
        greens[2 * pair] = greens[2 * pair + 1] = static_cast<std::int16_t>(
            (u * by.green_u >> kFractionBits) + (v * by.green_v >> kFractionBits));
        blues[2 * pair] = blues[2 * pair + 1] =
            static_cast<std::int16_t>(u * by.blue_u >> kFractionBits);
      }
    }
    const std::uint8_t* __restrict lumas = row_of(picture, 0, y) + region.x;
    auto* __restrict pixels = reinterpret_cast<std::uint32_t*>(rgb.at(0, y - region.y));
    for (std::int64_t x = 0; x < width; ++x) {
      const int luma = (lumas[x] - by.black) * by.luma >> kFractionBits;
      pixels[x] = wide_pixel(luma + reds[x + odd], luma + greens[x + odd], luma + blues[x + odd]);
    }
  }
}

// The four samples around a place, and their weights in FFmpeg's bicubic filter.
struct Cubic {
  // For pixel `place` of `size`, in a plane that has `count` samples.
  Cubic(std::int64_t place, std::int64_t size, std::int64_t count) {
    constexpr double kSharpness = -0.6;
    const double centre = (static_cast<double>(place) + 0.5) * static_cast<double>(count) /
                              static_cast<double>(size) -
                          0.5;
    for (int tap = 0; tap < 4; ++tap) {
      const double at = std::floor(centre) + tap - 1;
      const double far = std::abs(centre - at);
      places[tap] = std::clamp<std::int64_t>(static_cast<std::int64_t>(at), 0, count - 1);
      weights[tap] =
          static_cast<float>(far < 1 ? ((kSharpness + 2) * far - kSharpness - 3) * far * far + 1
                                     : (((far - 5) * far + 8) * far - 4) * kSharpness);
    }
  }

  std::array<std::int64_t, 4> places{};
  std::array<float, 4> weights{};
};

// Gives the rows of a region of one plane, with a sample for each pixel.
template <typename Sample>
class PlaneRows {
 public:
  PlaneRows(const PlanarPicture& picture, int plane, Region region, bool repeats)
      : picture_(picture),
        plane_(plane),
        region_(region),
        shift_x_(plane > 0 ? picture.shift_x : 0),
        row_(region.width) {
    const std::int64_t count = ((picture.width - 1) >> shift_x_) + 1;
    for (std::int64_t x = 0; x < region.width && shift_x_ > 0 && !repeats; ++x)
      across_.emplace_back(region.x + x, picture.width, count);
    first_ = across_.empty() ? region.x >> shift_x_ : across_.front().places.front();
    const std::int64_t last =
        across_.empty() ? (region.x + region.width - 1) >> shift_x_ : across_.back().places.back();
    narrow_.resize(last + 1 - first_);
  }

  const float* at(std::int64_t y) {
    const int shift_y = plane_ > 0 ? picture_.shift_y : 0;
    const auto samples = [&](std::int64_t row) {
      return reinterpret_cast<const Sample*>(row_of(picture_, plane_, row)) + first_;
    };
    if (shift_y == 0) {
      std::copy_n(samples(y), narrow_.size(), narrow_.begin());
    } else {
      const Cubic down(y, picture_.height, ((picture_.height - 1) >> shift_y) + 1);
      std::ranges::fill(narrow_, 0);
      for (int tap = 0; tap < 4; ++tap) {
        const Sample* row = samples(down.places[tap]);
        for (std::size_t x = 0; x < narrow_.size(); ++x)
          narrow_[x] += down.weights[tap] * static_cast<float>(row[x]);
      }
    }
    if (shift_x_ == 0) return narrow_.data();
    for (std::int64_t x = 0; x < region_.width && across_.empty(); ++x)
      row_[x] = narrow_[((region_.x + x) >> shift_x_) - first_];
    for (std::size_t x = 0; x < across_.size(); ++x) {
      row_[x] = 0;
      for (int tap = 0; tap < 4; ++tap)
        row_[x] += across_[x].weights[tap] * narrow_[across_[x].places[tap] - first_];
    }
    return row_.data();
  }

 private:
  const PlanarPicture& picture_;
  int plane_;
  Region region_;
  int shift_x_;
  std::vector<Cubic> across_;  // Empty unless it interpolates that way.
  std::int64_t first_ = 0;     // The first sample of a row that the region needs.
  std::vector<float> narrow_;
  std::vector<float> row_;
};

// `store` takes a place in the row and three colours, of which it cuts off the fractions. `term`
// is what each term of their sums goes through.
template <typename Term, typename Store>
HWY_INLINE void mix_row(const std::array<const float*, 3>& rows, std::int64_t width,
                        const Factors<double>& exact, bool is_rgb, Term term, Store store) {
  const auto single = [](double factor) { return static_cast<float>(factor); };
  const Factors<float> by{single(exact.black), single(exact.middle),  single(exact.luma),
                          single(exact.red_v), single(exact.green_u), single(exact.green_v),
                          single(exact.blue_u)};
  const auto [ys, us, vs] = rows;
  for (std::int64_t x = 0; x < width && is_rgb; ++x)
    store(x, ys[x] * by.luma + 0.5F, us[x] * by.luma + 0.5F, vs[x] * by.luma + 0.5F);
  for (std::int64_t x = 0; x < width && !is_rgb; ++x) {
    const float luma = term((ys[x] - by.black) * by.luma) + 0.5F;
    const float u = us[x] - by.middle;
    const float v = vs[x] - by.middle;
    store(x, luma + term(v * by.red_v), luma + term(u * by.green_u) + term(v * by.green_v),
          luma + term(u * by.blue_u));
  }
}

template <typename Sample>
void convert_interpolating(const PlanarPicture& picture, Region region, const ImageView& rgb) {
  const bool repeats = picture.shift_x > 0 && picture.width % 2 == 0;
  const bool is_deep = rgb.dtype == DType::uint16;
  const Factors<double> by = factors_of(picture, is_deep ? 65535 : 255);
  std::array planes = {PlaneRows<Sample>(picture, 0, region, repeats),
                       PlaneRows<Sample>(picture, 1, region, repeats),
                       PlaneRows<Sample>(picture, 2, region, repeats)};
  const auto whole = [](float value) { return value; };
  const auto down = [](float value) { return std::floor(value); };
  for (std::int64_t y = 0; y < region.height; ++y) {
    const std::array rows = {planes[0].at(region.y + y), planes[1].at(region.y + y),
                             planes[2].at(region.y + y)};
    const auto store_wide = [pixels = reinterpret_cast<std::uint32_t*>(rgb.at(0, y))](
                                std::int64_t x, float red, float green, float blue) {
      pixels[x] =
          wide_pixel(static_cast<int>(red), static_cast<int>(green), static_cast<int>(blue));
    };
    const auto store_deep = [values = reinterpret_cast<std::uint16_t*>(rgb.at(0, y))](
                                std::int64_t x, float red, float green, float blue) {
      const auto cut = [](float value) {
        return static_cast<std::uint16_t>(std::min(std::max(static_cast<int>(value), 0), 65535));
      };
      values[3 * x] = cut(red);
      values[3 * x + 1] = cut(green);
      values[3 * x + 2] = cut(blue);
    };
    if (is_deep) {
      mix_row(rows, region.width, by, picture.is_rgb, whole, store_deep);
    } else if (repeats) {
      mix_row(rows, region.width, by, picture.is_rgb, down, store_wide);
    } else {
      mix_row(rows, region.width, by, picture.is_rgb, whole, store_wide);
    }
  }
}

[[gnu::flatten]] void convert(const PlanarPicture& picture, Region region, const ImageView& rgb) {
  if (picture.bits > 8) return convert_interpolating<std::uint16_t>(picture, region, rgb);
  const bool is_usual =
      picture.shift_x == 1 && picture.height % 2 == 0 && rgb.dtype == DType::uint8;
  is_usual ? convert_repeating(picture, region, rgb)
           : convert_interpolating<std::uint8_t>(picture, region, rgb);
}

}  // namespace headrace::colours::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace {
namespace colours {

HWY_EXPORT(convert);

void dispatch(const PlanarPicture& picture, Region region, const ImageView& rgb) {
  HWY_DYNAMIC_DISPATCH(convert)(picture, region, rgb);
}

}  // namespace colours

void convert_to_rgb(const PlanarPicture& picture, Region region, const ImageView& rgb) {
  colours::dispatch(picture, region, rgb);
}

}  // namespace headrace
#endif

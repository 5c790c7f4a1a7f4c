#include "operators/image/enhance.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "operators/families.h"
#include "operators/image/image_operator.h"

namespace headrace {
namespace enhance {
namespace {

using Byte = std::uint8_t;
using Histogram = std::array<std::int64_t, 256>;
using Curve = std::array<Byte, 256>;

template <typename Function>
void map_bytes(const Tensor& from, Tensor& to, Function function) {
  const Byte* __restrict input = from.values<Byte>().data();
  Byte* __restrict output = to.mutable_values<Byte>().data();
  for (std::int64_t index = 0, count = from.size_bytes(); index < count; ++index)
    output[index] = static_cast<Byte>(function(input[index], index));
}

// A factor of 0 gives `base`, 1 gives `value`, and a larger one extrapolates. The fraction is cut
// off, as in Pillow.
Byte blend(int base, int value, float factor) {
  const auto mixed =
      static_cast<int>(static_cast<float>(base) + factor * static_cast<float>(value - base));
  return static_cast<Byte>(std::clamp(mixed, 0, 255));
}

// Blends in place: on entry, `to` holds the base of each element.
void blend_into(const Tensor& from, Tensor& to, double factor) {
  const Byte* __restrict input = from.values<Byte>().data();
  Byte* __restrict output = to.mutable_values<Byte>().data();
  for (std::int64_t index = 0, count = from.size_bytes(); index < count; ++index)
    output[index] = blend(output[index], input[index], static_cast<float>(factor));
}

void apply_curves(const Tensor& from, Tensor& to, Curve (*curve_of)(const Histogram&)) {
  const std::int64_t channels = extent_of(from.shape()).channels;
  const std::span<const Byte> input = from.values<Byte>();
  Byte* output = to.mutable_values<Byte>().data();
  std::vector<Histogram> histograms(channels);
  // The channels are counted in turn. Neighbouring pixels are often equal, and counting one channel
  // at a time would make each increment wait for the one before it.
  for (std::int64_t index = 0; index < std::ssize(input); index += channels) {
    for (std::int64_t channel = 0; channel < channels; ++channel)
      ++histograms[channel][input[index + channel]];
  }
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    const Curve curve = curve_of(histograms[channel]);
    for (std::int64_t index = channel; index < std::ssize(input); index += channels)
      output[index] = curve[input[index]];
  }
}

std::pair<int, int> used_levels(const Histogram& histogram) {
  int low = 0;
  int high = 255;
  while (histogram[low] == 0) ++low;
  while (histogram[high] == 0) --high;
  return {low, high};
}

Curve flattening_curve(const Histogram& histogram) {
  const std::int64_t step =
      std::accumulate(histogram.begin(), histogram.begin() + used_levels(histogram).second,
                      std::int64_t{0}) /
      255;
  Curve curve{};
  std::int64_t below = step / 2;
  for (int level = 0; level < 256; below += histogram[level++])
    curve[level] = saturate_cast<Byte>(step == 0 ? level : below / step);
  return curve;
}

Curve stretching_curve(const Histogram& histogram) {
  const auto [low, high] = used_levels(histogram);
  const double scale = low < high ? 255.0 / (high - low) : 1;
  const double offset = low < high ? -low * scale : 0;
  Curve curve{};
  for (int level = 0; level < 256; ++level)
    curve[level] = saturate_cast<Byte>(static_cast<int>(level * scale + offset));
  return curve;
}

// Calls `visitor` with each pixel's first index and its grey level.
template <typename Visitor>
void visit_greys(const Tensor& image, Visitor visitor) {
  const std::int64_t channels = extent_of(image.shape()).channels;
  const Byte* bytes = image.values<Byte>().data();
  const std::int64_t count = image.size_bytes();
  if (channels == 3) {
    for (std::int64_t index = 0; index < count; index += 3)
      visitor(index, (bytes[index] * 19595 + bytes[index + 1] * 38470 + bytes[index + 2] * 7471 +
                      0x8000) >>
                         16);
  } else if (channels == 1) {
    for (std::int64_t index = 0; index < count; ++index) visitor(index, bytes[index]);
  } else {
    throw SampleError(fmt::format("needs 1 or 3 channels, but the image has {}", channels));
  }
}

}  // namespace

void posterize(const Tensor& from, Tensor& to, int bits) {
  map_bytes(from, to,
            [mask = static_cast<Byte>(0xff00 >> bits)](Byte value, auto) { return value & mask; });
}

void solarize(const Tensor& from, Tensor& to, double threshold) {
  map_bytes(from, to, [first = static_cast<std::int16_t>(std::ceil(threshold))](Byte value, auto) {
    return static_cast<std::int16_t>(value) < first ? value : 255 - value;
  });
}

void equalize(const Tensor& from, Tensor& to) { apply_curves(from, to, flattening_curve); }

void autocontrast(const Tensor& from, Tensor& to) { apply_curves(from, to, stretching_curve); }

void brightness(const Tensor& from, Tensor& to, double factor) {
  map_bytes(from, to,
            [=](Byte value, auto) { return blend(0, value, static_cast<float>(factor)); });
}

void sharpness(const Tensor& from, Tensor& to, double factor) {
  const auto [width, height, channels] = extent_of(from.shape());
  std::ranges::copy(from.bytes(), to.mutable_bytes().begin());  // Edge pixels are not smoothed.
  const std::int64_t stride = width * channels;
  for (std::int64_t y = 1; y + 1 < height; ++y) {
    const Byte* __restrict row = from.values<Byte>().data() + y * stride;
    Byte* __restrict smooth = to.mutable_values<Byte>().data() + y * stride;
    for (std::int64_t index = channels; index + channels < stride; ++index) {
      const auto column = [&](std::int64_t x) {
        return row[x - stride] + row[x] + row[x + stride];
      };
      const auto sum = static_cast<std::uint16_t>(column(index - channels) + column(index) +
                                                  column(index + channels) + 4 * row[index] + 6);
      smooth[index] = static_cast<Byte>(sum / 13);
    }
  }
  blend_into(from, to, factor);
}

void color(const Tensor& from, Tensor& to, double factor) {
  Byte* output = to.mutable_values<Byte>().data();
  const std::int64_t step = extent_of(from.shape()).channels / 3;
  visit_greys(from, [=](std::int64_t index, int grey) {
    output[index] = output[index + step] = output[index + 2 * step] = static_cast<Byte>(grey);
  });
  blend_into(from, to, factor);
}

void contrast(const Tensor& from, Tensor& to, double factor) {
  std::int64_t sum = 0;
  visit_greys(from, [&](std::int64_t, int grey) { sum += grey; });
  const std::int64_t pixels = from.shape()[0] * from.shape()[1];
  const auto mean = static_cast<int>((2 * sum + pixels) / (2 * pixels));
  map_bytes(from, to,
            [=](Byte value, auto) { return blend(mean, value, static_cast<float>(factor)); });
}

TensorSpec infer(const BoundNode& node) {
  expect_input(node, 0, node.inputs[0].dtype == DType::uint8, "a uint8 image");
  return interleaved_image(node);
}

}  // namespace enhance

void add_enhance_operators(Registry& registry) {
  using Apply = void (*)(const SampleContext&, const Tensor&, Tensor&);
  const auto add = [&](const char* name, const char* doc, std::vector<ArgumentSpec> arguments,
                       Apply apply) {
    registry.add_function(with_output(enhance::infer, {.name = name,
                                                       .doc = doc,
                                                       .tolerance = "Pillow, exactly",
                                                       .arguments = std::move(arguments),
                                                       .takes_image = always}),
                          [=](SampleContext& sample) {
                            apply(sample, sample.input(0),
                                  sample.allocate_output(0, sample.input(0).shape()));
                          });
  };
  add("posterize", "Keeps the high bits of each value.",
      {arg::integer("bits", "How many.").within(0, 8).required().per_sample()},
      [](auto& sample, auto& from, auto& to) {
        enhance::posterize(from, to, static_cast<int>(sample.integer("bits")));
      });
  add("solarize", "Inverts the bright values.",
      {arg::real("threshold", "The least value to invert.", 128).within(0, 256).per_sample()},
      [](auto& sample, auto& from, auto& to) {
        enhance::solarize(from, to, sample.number("threshold"));
      });
  add("equalize", "Flattens the histogram of each channel.", {},
      [](auto&, auto& from, auto& to) { enhance::equalize(from, to); });
  add("autocontrast", "Stretches each channel to the full range.", {},
      [](auto&, auto& from, auto& to) { enhance::autocontrast(from, to); });
  add("sharpness", "Sharpens or smooths an image.",
      {arg::real("factor", "0 smooths, 1 changes nothing, and 2 sharpens.")
           .within(0, 1000)
           .required()
           .per_sample()},
      [](auto& sample, auto& from, auto& to) {
        enhance::sharpness(from, to, sample.number("factor"));
      });
}

}  // namespace headrace

// Contrast-limited adaptive histogram equalization, as OpenCV does it. The image is cut into tiles,
// and each gets a curve that flattens its histogram, after the peaks of that have been cut off and
// shared out. A pixel then takes a blend of the curves of the four tiles whose centres surround it.
#include <fmt/format.h>

#include <cmath>

#include "kernels/expression/elementary.h"
#include "kernels/sweeps/span.h"
#include "operators/families.h"
#include "operators/image/image_operator.h"

namespace headrace {
namespace {

using Levels = std::array<std::uint8_t, 256>;
using Triple = std::array<float, 3>;

Levels limited_curve(std::array<std::int64_t, 256> counts, std::int64_t area, double clip_limit) {
  const auto most = std::max<std::int64_t>(
      1, static_cast<std::int64_t>(clip_limit * static_cast<double>(area) / 256));
  std::int64_t cut = 0;
  for (std::int64_t& count : counts) cut += count - std::min(count, most);
  std::int64_t rest = cut % 256;
  const std::int64_t step = rest == 0 ? 1 : 256 / rest;
  Levels curve{};
  std::int64_t sum = 0;
  for (int level = 0; level < 256; ++level) {
    sum += std::min(counts[level], most) + cut / 256 + (level % step == 0 && rest-- > 0 ? 1 : 0);
    curve[level] = saturate_cast<std::uint8_t>(
        std::nearbyint(static_cast<float>(sum) * (255 / static_cast<float>(area))));
  }
  return curve;
}

// Changes one channel in place.
void equalize_tiles(const ImageView& image, std::int64_t channel, const BoundNode& node) {
  const auto [width, height, channels] = image.extent;
  const std::int64_t across = node.integer("tiles_x");
  const std::int64_t down = node.integer("tiles_y");
  // If either side is uneven, OpenCV mirrors more onto both.
  const std::int64_t more = width % across != 0 || height % down != 0 ? 1 : 0;
  const Extent tile{width / across + more, height / down + more};
  const auto value = [&](std::int64_t x, std::int64_t y) -> std::uint8_t& {
    return image.row_u8(y)[x * image.extent.channels + channel];
  };

  std::vector<Levels> curves(across * down);
  for (std::int64_t index = 0; index < across * down; ++index) {
    std::array<std::int64_t, 256> counts{};
    for (std::int64_t y = 0; y < tile.height; ++y) {
      const std::int64_t row =
          sweeps::shown_place(index / across * tile.height + y, height, sweeps::Border::reflect);
      for (std::int64_t x = 0; x < tile.width; ++x)
        ++counts[value(
            sweeps::shown_place(index % across * tile.width + x, width, sweeps::Border::reflect),
            row)];
    }
    curves[index] = limited_curve(counts, tile.width * tile.height, node.real("clip_limit"));
  }

  const auto neighbours = [](std::int64_t place, std::int64_t side, std::int64_t count) {
    const float at = static_cast<float>(place) * (1 / static_cast<float>(side)) - 0.5F;
    const auto low = static_cast<std::int64_t>(std::floor(at));
    return std::tuple(std::max<std::int64_t>(low, 0), std::min(low + 1, count - 1),
                      at - std::floor(at));
  };
  for (std::int64_t y = 0; y < height; ++y) {
    const auto [top, bottom, lower] = neighbours(y, tile.height, down);
    for (std::int64_t x = 0; x < width; ++x) {
      const auto in_row = [&, columns = neighbours(x, tile.width, across)](std::int64_t row) {
        const auto [left, right, share] = columns;
        return static_cast<float>(curves[row * across + left][value(x, y)]) * (1 - share) +
               static_cast<float>(curves[row * across + right][value(x, y)]) * share;
      };
      value(x, y) = saturate_cast<std::uint8_t>(
          std::nearbyint(in_row(top) * (1 - lower) + in_row(bottom) * lower));
    }
  }
}

float raised(float base, double exponent) {
  return static_cast<float>(elementary::pow(base, exponent));
}

Triple product(const std::array<Triple, 3>& rows, Triple values) {
  const auto dot = [&](const Triple& row) {
    return row[0] * values[0] + row[1] * values[1] + row[2] * values[2];
  };
  return {dot(rows[0]), dot(rows[1]), dot(rows[2])};
}

// From sRGB to CIELAB in bytes, and back. X and Z count in those of D65's white.
Triple to_lab(Triple colour) {
  for (float& value : colour)
    value = value <= 10.31F ? value / 255 / 12.92F : raised((value / 255 + 0.055F) / 1.055F, 2.4);
  // NOLINTNEXTLINE(modernize-use-std-numbers): it is near log10(e) by chance.
  colour = product({{{0.433953F, 0.376219F, 0.189828F},
                     {0.212671F, 0.715160F, 0.072169F},
                     {0.017758F, 0.109477F, 0.872766F}}},
                   colour);
  for (float& value : colour)
    value = value > 0.008856F ? raised(value, 1.0 / 3) : 7.787F * value + 16.0F / 116;
  return {(116 * colour[1] - 16) * 2.55F, 500 * (colour[0] - colour[1]) + 128,
          200 * (colour[1] - colour[2]) + 128};
}

Triple from_lab(Triple lab) {
  const float y = (lab[0] / 2.55F + 16) / 116;
  Triple colour = {y + (lab[1] - 128) / 500, y, y - (lab[2] - 128) / 200};
  for (float& value : colour)
    value = value > 0.206893F ? value * value * value : (value - 16.0F / 116) / 7.787F;
  colour = product({{{3.079933F, -1.537150F, -0.542782F},
                     {-0.921235F, 1.875991F, 0.045244F},
                     {0.052891F, -0.204043F, 1.151152F}}},
                   colour);
  for (float& value : colour)
    value = 255 * (value <= 0.0031308F ? 12.92F * value : 1.055F * raised(value, 1 / 2.4) - 0.055F);
  return colour;
}

void convert_pixels(std::span<std::uint8_t> bytes, Triple (*convert)(Triple)) {
  for (std::size_t first = 0; first < bytes.size(); first += 3) {
    Triple colour{};
    std::copy_n(&bytes[first], 3, colour.begin());
    std::ranges::transform(convert(colour), &bytes[first], sweeps::to_pixel<std::uint8_t, float>);
  }
}

void clahe(SampleContext& sample) {
  const std::int64_t channels = extent_of(sample.input(0).shape()).channels;
  Tensor& output = sample.allocate_output(0, sample.input(0).shape());
  std::ranges::copy(sample.input(0).bytes(), output.mutable_bytes().begin());
  const bool is_by_lightness = channels == 3 && sample.node().flag("luma_only");
  if (is_by_lightness) convert_pixels(output.mutable_values<std::uint8_t>(), to_lab);
  for (std::int64_t channel = 0; channel < (is_by_lightness ? 1 : channels); ++channel)
    equalize_tiles(ImageView::of(output), channel, sample.node());
  if (is_by_lightness) convert_pixels(output.mutable_values<std::uint8_t>(), from_lab);
}

}  // namespace

void add_clahe_operator(Registry& registry) {
  registry.add_function(
      with_output(
          [](const BoundNode& node) {
            expect_input(node, 0, node.inputs[0].dtype == DType::uint8, "a uint8 image");
            return interleaved_image(node);
          },
          {.name = "clahe",
           .doc = "Equalizes the histogram of each part of a uint8 image, with a limit on the "
                  "contrast.",
           .tolerance = "OpenCV, within 1 for a channel, and within a few levels by lightness",
           .arguments = {arg::integer("tiles_x", "The parts across.", 8).within(1, 256),
                         arg::integer("tiles_y", "The parts down.", 8).within(1, 256),
                         arg::real("clip_limit",
                                   "The most that a level's count may be, over the mean count.")
                             .within(1e-3, 1e6)
                             .required(),
                         arg::flag(
                             "luma_only",
                             "Changes only the lightness of RGB, in CIELAB, and not each channel.",
                             true)},
           .takes_image = always}),
      clahe);
}

}  // namespace headrace

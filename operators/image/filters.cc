// Operators that compute each pixel from its neighbours, or from its place.
#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "formats/image/image_decoder.h"
#include "formats/image/image_encoder.h"
#include "kernels/image/write_pixels.h"
#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/image/volumes.h"
#include "operators/sweeps/along_axis.h"
#include "operators/sweeps/strided.h"
#include "operators/sweeps/submit.h"

namespace headrace {
namespace {

constexpr std::int64_t kMostTaps = 1 << 16;
constexpr std::int64_t kBlockElements = 1024;

// A window that slides over a padded array. The array is taken as flat, so each tap is one offset,
// and all loops are long. Results that wrap around a row's end are computed too, and then dropped.
struct SlidingWindow {
  // The window has `sizes` along the spatial axes. Unless `anchors` is empty, the input is padded
  // so that each output lies under that place of the window.
  SlidingWindow(SampleContext& sample, const std::vector<std::int64_t>& sizes,
                const std::vector<std::int64_t>& anchors, sweeps::Border border, double fill)
      : padded(sample.input(0)) {
    const int first = sample.node().inputs[0].layout.starts_with('C') ? 1 : 0;
    for (int index = 0; index < std::ssize(anchors); ++index)
      padded = with_border(sample, padded, first + index, anchors[index],
                           sizes[index] - 1 - anchors[index], border, fill);
    shape = padded.shape();
    for (int axis = first; const std::int64_t size : sizes) {
      shape[axis] -= size - 1;
      if (shape[axis] < 1 || shape.elements() == 0)
        throw SampleError("the image is smaller than the filter");
      std::vector<std::int64_t> more;
      for (const std::int64_t offset : offsets) {
        for (std::int64_t tap = 0; tap < size; ++tap)
          more.push_back(offset + tap * Strided(padded).strides[axis]);
      }
      offsets = std::move(more);
      ++axis;
    }
  }

  // `compute(first, count, results)` makes a block of results, whose windows start at `first`.
  template <typename Out, typename Compute>
  void slide(SampleContext& sample, const Compute& compute) const {
    Tensor results = sample.scratch(dtype_of<Out>(), padded.shape());
    const std::int64_t count = padded.shape().elements() - offsets.back();
    for (std::int64_t first = 0; first < count; first += kBlockElements)
      compute(first, std::min(kBlockElements, count - first),
              &results.mutable_values<Out>()[first]);
    Strided wanted = results;
    wanted.shape = shape;
    copy_elements(sample, wanted, sample.allocate_output(0, shape));
  }

  Tensor padded;
  Shape shape;  // Of the output.
  std::vector<std::int64_t> offsets = {0};
};

template <typename Visitor>
void visit_pixel_type(DType dtype, const Visitor& visitor) {
  if (dtype == DType::uint8) return visitor(std::uint8_t{});
  dtype == DType::uint16 ? visitor(std::uint16_t{}) : visitor(float{});
}

void correlate(SampleContext& sample) {
  const BoundNode& node = sample.node();
  const Tensor& kernel = sample.input(1);
  const std::vector<std::int64_t> sizes(kernel.shape().begin(), kernel.shape().end());
  if (kernel.shape().elements() < 1 || kernel.shape().elements() > kMostTaps)
    throw SampleError(fmt::format("the filter must have 1 to {} weights, not {}", kMostTaps,
                                  kernel.shape().elements()));
  std::vector<std::int64_t> anchors;
  for (const double anchor :
       one_each(sample.numbers("anchor"), std::ssize(sizes), "anchor", "axes")) {
    const std::int64_t size = sizes[anchors.size()];
    anchors.push_back(anchor < 0 ? size / 2 : static_cast<std::int64_t>(anchor));
    if (anchors.back() >= size) throw SampleError("argument 'anchor' lies outside the filter");
  }
  if (node.text("mode") == "valid") anchors.clear();
  const SlidingWindow window(sample, sizes, anchors, node.choice<sweeps::Border>("border"),
                             sample.number("fill_value"));
  visit_pixel_type(window.padded.dtype(), [&]<typename T>(T) {
    window.slide<T>(sample, [&](std::int64_t first, std::int64_t count, T* results) {
      std::array<float, kBlockElements> sums{};
      for (std::size_t tap = 0; const float weight : kernel.values<float>()) {
        const T* from = &window.padded.values<T>()[first + window.offsets[tap++]];
        for (std::int64_t index = 0; index < count; ++index)
          sums[index] += weight * static_cast<float>(from[index]);
      }
      std::transform(sums.begin(), sums.begin() + count, results,
                     [](float sum) { return sweeps::to_pixel<T>(sum); });
    });
  });
}

TensorSpec infer_filter(const BoundNode& node) {
  expect_pixel_type(node);
  const int rank = is_volume(node.inputs[0]) ? 3 : 2;
  expect_input(node, 1,
               node.inputs[1].dtype == DType::float32 && node.inputs[1].shape.rank() == rank,
               fmt::format("a float32 filter with {} axes", rank));
  TensorSpec output = rank == 3 ? node.inputs[0] : ImageSpec::of_input(node).tensor_spec();
  for (int axis = 0; node.text("mode") == "valid" && axis < output.shape.rank(); ++axis) {
    if (output.layout[axis] != 'C') output.shape[axis] = kVaries;
  }
  return output;
}

// Finds each median bit by bit from the top, which needs no sorting and so vectorizes. A bit stays
// set if no more than half of the window lies below the value that it makes.
template <typename T>
void find_medians(const SlidingWindow& window, std::int64_t first, std::int64_t count, T* results) {
  using Key = std::conditional_t<std::is_integral_v<T>, T, std::uint32_t>;
  // Keys have the order of the values, also for negative floats.
  const auto value_of = [](Key key) {
    if constexpr (!std::is_integral_v<T>) key = (key >> 31) != 0 ? key << 1 >> 1 : ~key;
    return std::bit_cast<T>(key);
  };
  std::array<Key, kBlockElements> found{};
  for (auto bit = std::bit_floor(std::numeric_limits<Key>::max()); bit > 0; bit >>= 1) {
    std::array<std::uint16_t, kBlockElements> below{};
    for (const std::int64_t offset : window.offsets) {
      const T* from = &window.padded.values<T>()[first + offset];
      for (std::int64_t index = 0; index < count; ++index)
        below[index] += from[index] < value_of(found[index] | bit) ? 1 : 0;
    }
    const auto half = static_cast<std::uint16_t>(window.offsets.size() / 2);
    for (std::int64_t index = 0; index < count; ++index)
      found[index] |= below[index] <= half ? bit : 0;
  }
  std::transform(found.begin(), found.begin() + count, results, value_of);
}

void blur_by_median(SampleContext& sample) {
  const std::vector<double> size = sample.numbers("window_size");
  const std::vector<std::int64_t> sizes(size.begin(), size.end());
  if (sizes[0] % 2 == 0 || sizes[1] % 2 == 0)
    throw SampleError("argument 'window_size' must be odd");
  const SlidingWindow window(sample, sizes, {sizes[0] / 2, sizes[1] / 2}, sweeps::Border::edge, 0);
  visit_pixel_type(window.padded.dtype(), [&]<typename T>(T) {
    window.slide<T>(sample, std::bind_front(find_medians<T>, std::cref(window)));
  });
}

void mask_by_grid(SampleContext& sample) {
  const Extent extent = extent_of(sample.input(0).shape());
  const double tile = sample.number("tile");
  const double ratio = sample.number("ratio");
  const double cos = std::cos(sample.number("angle"));
  const double sin = std::sin(sample.number("angle"));
  const double shift_x = sample.number("shift_x");
  const double shift_y = sample.number("shift_y");
  const auto is_dark = [&](double place) {
    return place - std::floor(place / tile) * tile < ratio * tile;
  };
  const std::int64_t pixel_bytes = extent.channels * size_of(sample.input(0).dtype());
  std::byte* pixel = sample.allocate_output(0, sample.input(0).shape()).mutable_bytes().data();
  std::ranges::copy(sample.input(0).bytes(), pixel);
  for (int y = 0; y < extent.height; ++y) {
    for (int x = 0; x < extent.width; ++x, pixel += pixel_bytes) {
      if (is_dark(x * cos - y * sin - shift_x) && is_dark(x * sin + y * cos - shift_y))
        std::fill_n(pixel, pixel_bytes, std::byte{0});
    }
  }
}

void distort_as_jpeg(SampleContext& sample) {
  const Tensor& image = sample.input(0);
  const auto [width, height, channels] = extent_of(image.shape());
  if (channels != 3)
    throw SampleError(fmt::format("needs 3 channels, but the image has {}", channels));
  const std::string file = encode_jpeg(image, {static_cast<int>(sample.integer("quality"))});
  const auto decoder =
      open_image({reinterpret_cast<const std::uint8_t*>(file.data()), file.size()}, {});
  copy_pixels(decoder->read({0, 0, width, height}, sample.pool()),
              ImageView::of(sample.allocate_output(0, image.shape())));
}

}  // namespace

void add_filter_operators(Registry& registry) {
  registry.add_function(
      with_output(
          infer_filter,
          {.name = "filter",
           .doc = "Correlates each channel of an image or a volume with the weights in its second "
                  "input.",
           .tolerance = "DALI, within 1",
           .min_inputs = 2,
           .arguments =
               {arg::integers(
                    "anchor",
                    "The weight that lies over the output, for each axis. -1 is the middle.", -1)
                    .within(-1, kMostTaps)
                    .per_sample(),
                arg::text("mode", "`valid` gives only the places where the whole filter fits.",
                          "same")
                    .one_of({"same", "valid"}),
                arg::text("border", "What lies outside, by NumPy's names.", "reflect")
                    .one_of({"constant", "edge", "reflect", "symmetric", "wrap"}),
                arg::real("fill_value", "For `constant`.", 0).per_sample()},
           .takes_image = always}),
      correlate);
  registry.add_function(with_output(
                            [](const BoundNode& node) {
                              expect_pixel_type(node);
                              return ImageSpec::of_input(node).tensor_spec();
                            },
                            {.name = "median_blur",
                             .doc = "Replaces each value by the median of a window. Beyond its "
                                    "edges the image goes on as it ends.",
                             .tolerance = "OpenCV, exactly",
                             .arguments = {arg::integers("window_size", "Down and across, odd.", 3)
                                               .length(2)
                                               .within(1, 255)
                                               .per_sample()},
                             .treatment = Treatment::moves,
                             .takes_image = always}),
                        blur_by_median);
  registry.add_function(
      with_output(
          interleaved_image,
          {.name = "grid_mask",
           .doc = "GridMask: sets a square in each tile of a grid to 0.",
           .tolerance = "DALI, but for ties on the squares' edges",
           .arguments = {arg::integer("tile", "A tile's side.", 100).at_least(1).per_sample(),
                         arg::real("ratio", "A square's side over that.", 0.5).per_sample(),
                         arg::real("angle", "Turns the grid about the first corner, in radians.", 0)
                             .per_sample(),
                         arg::real("shift_x", "Then moves it across.", 0).per_sample(),
                         arg::real("shift_y", "And down.", 0).per_sample()},
           .treatment = Treatment::moves,
           .takes_image = always}),
      mask_by_grid);
  registry.add_function(
      with_output(
          [](const BoundNode& node) {
            expect_input(node, 0, node.inputs[0].dtype == DType::uint8, "a uint8 image");
            return interleaved_image(node);
          },
          {.name = "jpeg_compression_distortion",
           .doc = "Gives an RGB image as it would be after `encoders.jpeg` and `decoders.image`.",
           .tolerance = "DALI, exactly",
           .arguments =
               {arg::integer("quality", "As libjpeg counts it.", 50).within(1, 100).per_sample()},
           .takes_image = always}),
      distort_as_jpeg);
}

}  // namespace headrace

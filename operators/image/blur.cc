#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/sweeps/strided.h"
#include "operators/sweeps/submit.h"

namespace headrace {
namespace {

constexpr double kWidestWindow = 1001;

// Returns the weights of a Gaussian filter. One of the two arguments may be 0, and is then derived
// from the other.
std::vector<float> gaussian(double sigma, std::int64_t window) {
  if (sigma == 0 && window == 0)
    throw SampleError("needs argument 'sigma' or 'window_size' above 0");
  if (window == 0) window = 2 * static_cast<std::int64_t>(std::ceil(3 * sigma)) + 1;
  if (window % 2 == 0)
    throw SampleError(fmt::format("argument 'window_size' must be odd, not {}", window));
  if (sigma == 0) sigma = 0.15 * static_cast<double>(window) + 0.35;
  std::vector<double> bell;
  for (std::int64_t tap = -(window / 2); tap <= window / 2; ++tap) {
    const double distance = static_cast<double>(tap) / sigma;
    bell.push_back(elementary::exp(-0.5 * distance * distance));
  }
  const double total = std::accumulate(bell.begin(), bell.end(), 0.0);
  // Weights that are negligible beside the centre's would only slow the sums down.
  std::erase_if(bell, [](double weight) { return weight < 1e-9; });
  std::vector<float> weights;
  weights.reserve(bell.size());
  for (const double weight : bell) weights.push_back(static_cast<float>(weight / total));
  return weights;
}

// Fills the `margin` places at both ends of an axis by mirroring, without repeating the edge.
void reflect(SampleContext& sample, const Strided& padded, int axis, std::int64_t margin) {
  const std::int64_t size = padded.shape[axis] - 2 * margin;
  for (const Strided& view : {padded, padded.reversed(axis)}) {
    for (std::int64_t done = 0; done < margin;) {
      const std::int64_t count = std::clamp<std::int64_t>(size - 1, 1, margin - done);
      const std::int64_t edge = margin + size + done;
      copy_elements(sample,
                    view.window(axis, edge - count - (size > 1 ? 1 : 0), count).reversed(axis),
                    view.window(axis, edge, count));
      done += count;
    }
  }
}

void blur(SampleContext& sample) {
  const Tensor& input = sample.input(0);
  const auto [width, height, channels] = extent_of(input.shape());
  const std::vector<double> sigmas = sample.numbers("sigma");
  const std::vector<double> windows = sample.numbers("window_size");
  const std::vector<float> down = gaussian(sigmas[0], static_cast<std::int64_t>(windows[0]));
  const std::vector<float> across = gaussian(sigmas[1], static_cast<std::int64_t>(windows[1]));
  const std::int64_t top = std::ssize(down) / 2;
  const std::int64_t left = std::ssize(across) / 2;

  const Tensor padded =
      sample.scratch(input.dtype(), {height + 2 * top, width + 2 * left, channels});
  const Strided middle = Strided(padded).window(0, top, height);
  copy_elements(sample, Tensor(input.dtype(), {height, width, channels}, input.buffer()),
                middle.window(1, left, width));
  reflect(sample, middle, 1, left);
  reflect(sample, padded, 0, top);

  const std::int64_t wide = (width + 2 * left) * channels;
  const std::int64_t narrow = width * channels;
  const Tensor halfway = sample.scratch(DType::float32, {height, wide});
  submit(sample, {sweeps::Convolve{wide, wide, wide, std::ssize(down)}, height, wide}, padded,
         halfway, as_table(down));
  submit(sample, {sweeps::Convolve{wide, narrow, channels, std::ssize(across)}, height, narrow},
         halfway, sample.allocate_output(0, input.shape()), as_table(across));
}

TensorSpec infer_blur(const BoundNode& node) {
  expect_pixel_type(node);
  for (int axis = 0; axis < 2 && !node.is_per_sample("sigma") && !node.is_per_sample("window_size");
       ++axis)
    gaussian(node.list<double>("sigma")[axis], node.list<std::int64_t>("window_size")[axis]);
  TensorSpec output = interleaved_image(node);
  output.dtype = dtype_or(node, output.dtype);
  return output;
}

}  // namespace

void add_blur_operator(Registry& registry) {
  registry.add_function(
      with_output(
          infer_blur,
          {.name = "gaussian_blur",
           .doc = "Blurs an image. Beyond its edges it is mirrored.",
           .tolerance = "torchvision, within 1",
           .arguments =
               {arg::reals("sigma", "Down and across. 0 stands for `0.15 * window_size + 0.35`.", 0)
                    .length(2)
                    .within(0, 166)
                    .per_sample(),
                arg::integers("window_size",
                              "Down and across, odd. 0 stands for `2 * ceil(3 * sigma) + 1`.", 0)
                    .length(2)
                    .within(0, kWidestWindow)
                    .per_sample(),
                arg::text("dtype", "The output's element type; by default the input's.")
                    .one_of({"uint8", "uint16", "float32"})},
           .supports_gpu = true,
           .takes_image = always}),
      blur);
}

}  // namespace headrace

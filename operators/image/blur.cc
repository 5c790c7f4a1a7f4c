#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "operators/families.h"
#include "operators/image/image_operator.h"
#include "operators/image/volumes.h"
#include "operators/sweeps/along_axis.h"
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

// The value for blurred axis number `index`. One number, which has become two, serves all three
// axes of a volume.
double for_axis(const std::vector<double>& values, int index) {
  return values[std::min<std::size_t>(index, values.size() - 1)];
}

int blurred_axes(const BoundNode& node) { return is_volume(node.inputs[0]) ? 3 : 2; }

void blur(SampleContext& sample) {
  const BoundNode& node = sample.node();
  const int first = node.inputs[0].layout.starts_with('C') ? 1 : 0;
  const int count = blurred_axes(node);
  Tensor data = sample.input(0);
  const Tensor& output = sample.allocate_output(0, data.shape());
  std::vector<std::vector<float>> weights;
  // The last axis gets its border first, since that is slow where the channels are few.
  for (int index = count; index-- > 0;) {
    const auto window = static_cast<std::int64_t>(for_axis(sample.numbers("window_size"), index));
    weights.insert(weights.begin(), gaussian(for_axis(sample.numbers("sigma"), index), window));
    const std::int64_t margin = std::ssize(weights.front()) / 2;
    data = with_border(sample, data, first + index, margin, margin, sweeps::Border::reflect);
  }
  for (int index = 0; index < count; ++index) {
    Shape shape = data.shape();
    shape[first + index] = output.shape()[first + index];
    const Tensor next = index + 1 == count ? output : sample.scratch(DType::float32, shape);
    convolve_along(sample, data, next, first + index, weights[index]);
    data = next;
  }
}

TensorSpec infer_blur(const BoundNode& node) {
  expect_pixel_type(node);
  const std::vector<double> sigmas = node.list<double>("sigma");
  const std::vector<std::int64_t> sizes = node.list<std::int64_t>("window_size");
  const std::vector<double> windows(sizes.begin(), sizes.end());
  for (int index = 0; index < blurred_axes(node) && !node.is_per_sample("sigma") &&
                      !node.is_per_sample("window_size");
       ++index)
    gaussian(for_axis(sigmas, index), static_cast<std::int64_t>(for_axis(windows, index)));
  for (const std::vector<double>& values : {sigmas, windows}) {
    if (blurred_axes(node) == 3 && values.size() == 2 && values[0] != values[1])
      throw GraphError("for a volume, give one 'sigma' and 'window_size', or three");
  }
  TensorSpec output =
      is_volume(node.inputs[0]) ? node.inputs[0] : ImageSpec::of_input(node).tensor_spec();
  output.dtype = dtype_or(node, output.dtype);
  return output;
}

}  // namespace

void add_blur_operator(Registry& registry) {
  add_with_volumes(
      registry,
      with_output(
          infer_blur,
          {.name = "gaussian_blur",
           .doc = "Blurs an image. Beyond its edges it is mirrored.",
           .tolerance = "torchvision, within 1",
           .arguments =
               {arg::reals("sigma", "Down and across. 0 stands for `0.15 * window_size + 0.35`.", 0)
                    .length(2, 3)
                    .within(0, 166)
                    .per_sample(),
                arg::integers("window_size",
                              "Down and across, odd. 0 stands for `2 * ceil(3 * sigma) + 1`.", 0)
                    .length(2, 3)
                    .within(0, kWidestWindow)
                    .per_sample(),
                arg::text("dtype", "The output's element type; by default the input's.")
                    .one_of({"uint8", "uint16", "float32"})},
           .supports_gpu = true,
           .takes_image = always}),
      Registry::running(blur), {{}, infer_blur, blur});
}

}  // namespace headrace
